// What a row asks for if it has an extra stage on, or a floor on what its filters keep.
#pragma once

#include "core/request.hpp"

namespace srt {

struct Stages {
  u32 on;  ///< A bit for each Stage. XTC is on only if its coin says so.
  u32 top_k;
  u32 min_keep;  ///< At least 1.
  bool exact_top_k;
  float temperature;  ///< May be 0.
  float top_p;
  float min_p;
  float top_n_sigma;
  float typical_p;
  float epsilon_cutoff;
  float eta_cutoff;
  float xtc_threshold;
  float dynatemp_range;
  float dynatemp_exponent;

  static constexpr u32 bit_of(Stage stage) { return 1U << static_cast<u32>(stage); }

  [[nodiscard]] bool has(Stage stage) const { return (on & bit_of(stage)) != 0; }

  /// Whether a plain Cut gives the same. A temperature of 0 keeps the first survivor, which is the
  /// row's first token unless an earlier stage may drop that.
  [[nodiscard]] bool is_plain(Chain chain) const {
    const auto early = [&](Stage stage) {
      return has(stage) && chain.before(stage, Stage::temperature);
    };
    if (temperature == 0)
      return !early(Stage::typical_p) && !early(Stage::xtc) && !early(Stage::dynatemp);
    return on < bit_of(Stage::top_n_sigma) && (min_keep == 1 || on == bit_of(Stage::temperature));
  }
};

/// What a stage needs of a whole row, if it comes first.
constexpr TileSums sums_for(Stage stage) {
  switch (stage) {
    case Stage::top_p:
    case Stage::epsilon_cutoff:
    case Stage::xtc:
      return TileSums::mass;
    case Stage::typical_p:
    case Stage::eta_cutoff:
    case Stage::dynatemp:
      return TileSums::entropy;
    case Stage::top_n_sigma:
      return TileSums::spread;
    default:
      return TileSums::none;
  }
}

constexpr bool needs_sums(Chain chain, TileSums sums) {
  bool any = false;
  for (u32 i = 0; i < chain.size; ++i) any = any || sums_for(chain.stages[i]) == sums;
  return any;
}

/// Returns whether the extra stages' parameters are valid.
inline bool read_stages(const DistributionParams& params, Step step, Chain chain, u32 vocab,
                        Stages& stages) {
  StageParams plain = params;
  ExtraStageParams extra = params.extra;
  // A kernel then has no code to read what its chain lacks.
  const auto only_with = [&](Stage stage, RealParameter& parameter, float off) {
    if (!chain.has(stage)) parameter = RealParameter::of(off);
  };
  only_with(Stage::top_n_sigma, extra.top_n_sigma, 0);
  only_with(Stage::typical_p, extra.typical_p, 1);
  only_with(Stage::epsilon_cutoff, extra.epsilon_cutoff, 0);
  only_with(Stage::eta_cutoff, extra.eta_cutoff, 0);
  only_with(Stage::xtc, extra.xtc_threshold, 0);
  only_with(Stage::xtc, extra.xtc_probability, 0);
  only_with(Stage::dynatemp, extra.dynatemp_range, 0);
  only_with(Stage::dynatemp, extra.dynatemp_exponent, 0);
  read_row(params.slot(step.row).index, plain.temperature, plain.top_k, plain.top_p, plain.min_p,
           extra.top_n_sigma, extra.typical_p, extra.epsilon_cutoff, extra.eta_cutoff,
           extra.xtc_threshold, extra.xtc_probability, extra.dynatemp_range,
           extra.dynatemp_exponent, extra.min_keep);

  const i64 top_k = plain.top_k.scalar;
  const float chance = extra.xtc_probability.scalar;
  stages = {0,
            static_cast<u32>(top_k),
            static_cast<u32>(clamped<i64>(extra.min_keep.scalar, 1, vocab)),
            params.exact_top_k,
            plain.temperature.scalar,
            plain.top_p.scalar,
            plain.min_p.scalar,
            extra.top_n_sigma.scalar,
            extra.typical_p.scalar,
            extra.epsilon_cutoff.scalar,
            extra.eta_cutoff.scalar,
            extra.xtc_threshold.scalar,
            extra.dynatemp_range.scalar,
            extra.dynatemp_exponent.scalar};
  const auto turn = [&](Stage stage, bool on) { stages.on |= on ? Stages::bit_of(stage) : 0; };
  turn(Stage::temperature, true);
  turn(Stage::top_k, top_k > 0 && top_k < vocab);
  turn(Stage::top_p, stages.top_p < 1);
  turn(Stage::min_p, stages.min_p > 0);
  turn(Stage::top_n_sigma, stages.top_n_sigma > 0);
  turn(Stage::typical_p, stages.typical_p < 1);
  turn(Stage::epsilon_cutoff, stages.epsilon_cutoff > 0);
  turn(Stage::eta_cutoff, stages.eta_cutoff > 0);
  turn(Stage::xtc, stages.xtc_threshold <= 0.5F && params.xtc_acts(step, chance));
  turn(Stage::dynatemp, stages.dynatemp_range > 0);
  return is_finite(stages.top_n_sigma) && kTopPs.contains(stages.typical_p) &&
         kFractions.contains(stages.epsilon_cutoff) && kFractions.contains(stages.eta_cutoff) &&
         kFractions.contains(stages.xtc_threshold) && kFractions.contains(chance) &&
         kNotNegative.contains(stages.dynatemp_range) &&
         kNotNegative.contains(stages.dynatemp_exponent);
}

/// As request_of, for a spec that has extra stages or a floor. It also fills `stages`. A row that
/// has none of them on gets the request that it would from a spec without them.
inline Request staged_request_of(const DistributionParams& params, Step step, Chain chain,
                                 u32 vocab, Stages& stages) {
  const SourceRow slot = params.slot(step.row);
  if (!read_stages(params, step, chain, vocab, stages) || slot.invalid ||
      !are_valid(stages.temperature, stages.top_p, stages.min_p))
    return greedy_request(true);
  if (stages.is_plain(chain)) return request_of(params, slot, chain, vocab);

  Request request{};
  request.staged = true;
  request.top_k = kAnyCount;
  request.top_p = 1;
  request.temperature = stages.temperature == 0 ? 1 : stages.temperature;
  bool scaled = false;
  bool found = false;
  bool has_asked = false;  // About a prefix. Top-n-sigma on the whole row does not.
  SRT_UNROLLED
  for (u32 i = 0; i < kStageCount; ++i) {
    const Stage stage = chain.stages[i];
    if (i >= chain.size || has_asked || !stages.has(stage)) continue;
    if (stage == Stage::temperature) {
      scaled = !found;
      continue;
    }
    if (stage == Stage::top_k) request.top_k = greater(stages.top_k, stages.min_keep);
    if (!found) request.first_sums = sums_for(stage);
    has_asked = found || stage != Stage::top_n_sigma;
    found = true;
  }
  request.needs_row_mass = request.first_sums != TileSums::none;
  request.top_p_inv_temp = InverseTemperature::of(scaled ? request.temperature : 1);
  return request;
}

}  // namespace srt
