// What the host knows of each extra stage: its place in the presets, its field of the spec, and its
// parameters' fields of the arguments. The tables of fields and of inputs make their rows from it.
#pragma once

#include <sampling_rt/sampling_rt.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/chain.hpp"

namespace srt {

/// The two presets that have a place for every stage. Each has its engine's own stages in that
/// engine's order.
inline constexpr Chain kHfOrder = [] {
  using enum Stage;
  return Chain{kStageCount,
               {dynatemp, temperature, top_n_sigma, top_k, top_p, min_p, typical_p, epsilon_cutoff,
                eta_cutoff, xtc}};
}();
inline constexpr Chain kLlamaCppOrder = [] {
  using enum Stage;
  return Chain{kStageCount,
               {top_n_sigma, top_k, typical_p, top_p, min_p, epsilon_cutoff, eta_cutoff, xtc,
                dynatemp, temperature}};
}();

/// The field has the stage's name.
struct ExtraStage {
  Stage stage;
  std::int32_t sampling_rt_spec::* field;
  const char* help;
};

inline constexpr auto kExtraStages = [] {
  using enum Stage;
  using Given = sampling_rt_spec;
  return std::to_array<ExtraStage>({
      {top_n_sigma, &Given::top_n_sigma, "Whether the chain has top-n-sigma"},
      {typical_p, &Given::typical_p, "Whether the chain has locally typical sampling"},
      {epsilon_cutoff, &Given::epsilon_cutoff, "Whether the chain has the epsilon cut-off"},
      {eta_cutoff, &Given::eta_cutoff, "Whether the chain has the eta cut-off"},
      {xtc, &Given::xtc, "Whether the chain can exclude the top choices"},
      {dynatemp, &Given::dynatemp, "Whether the chain has a dynamic temperature"},
  });
}();

static_assert(std::ranges::all_of(kExtraStages, [](const ExtraStage& row) {
  return kHfOrder.has(row.stage) && kLlamaCppOrder.has(row.stage);
}));

/// Its stage, range and default are in core/stage_table.hpp.
struct ExtraParameter {
  const char* name;
  float sampling_rt_sample_args::* scalar;
  const char* array_name;
  sampling_rt_array sampling_rt_sample_args::* array;
  RealParameter ExtraValues<RealParameter>::* member;
  const char* help;

  [[nodiscard]] constexpr ExtraRule rule() const {
    ExtraRule found{};
    const ExtraValues<RealParameter> values{};
    for_each_extra(
        [&](ExtraRule rule, const RealParameter& value) {
          if (&value == &(values.*member)) found = rule;
        },
        values);
    return found;
  }
};

inline constexpr auto kExtraParameters = [] {
  using Args = sampling_rt_sample_args;
  using Held = ExtraValues<RealParameter>;
  return std::to_array<ExtraParameter>({
      {"top_n_sigma", &Args::top_n_sigma, "top_n_sigmas", &Args::top_n_sigmas, &Held::top_n_sigma,
       "Off at 0"},
      {"typical_p", &Args::typical_p, "typical_ps", &Args::typical_ps, &Held::typical_p,
       "Off at 1"},
      {"epsilon_cutoff", &Args::epsilon_cutoff, "epsilon_cutoffs", &Args::epsilon_cutoffs,
       &Held::epsilon_cutoff, "Off at 0"},
      {"eta_cutoff", &Args::eta_cutoff, "eta_cutoffs", &Args::eta_cutoffs, &Held::eta_cutoff,
       "Off at 0"},
      {"xtc_threshold", &Args::xtc_threshold, "xtc_thresholds", &Args::xtc_thresholds,
       &Held::xtc_threshold, "The probability from which a token is a top choice"},
      {"xtc_probability", &Args::xtc_probability, "xtc_probabilities", &Args::xtc_probabilities,
       &Held::xtc_probability, "How often the top choices are excluded"},
      {"dynatemp_range", &Args::dynatemp_range, "dynatemp_ranges", &Args::dynatemp_ranges,
       &Held::dynatemp_range, "How far the entropy moves the temperature"},
      {"dynatemp_exponent", &Args::dynatemp_exponent, "dynatemp_exponents",
       &Args::dynatemp_exponents, &Held::dynatemp_exponent,
       "The power of the entropy that moves it"},
  });
}();

static_assert(kExtraParameters.size() * sizeof(float) == sizeof(ExtraValues<float>));

}  // namespace srt
