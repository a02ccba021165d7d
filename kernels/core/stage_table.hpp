// The sampling stages, and the parameters of the extra ones.
#pragma once

#include "core/parameter.hpp"

namespace srt {

/// A new one goes at the end, since canonical chains sort by this.
enum class Stage : u8 {
  temperature,
  top_k,
  top_p,
  min_p,
  top_n_sigma,
  typical_p,
  epsilon_cutoff,
  eta_cutoff,
  xtc,
  dynatemp,
};
constexpr u32 kStageCount = 10;

constexpr const char* kStageNames[kStageCount] = {
    "temperature", "top_k",          "top_p",      "min_p", "top_n_sigma",
    "typical_p",   "epsilon_cutoff", "eta_cutoff", "xtc",   "dynatemp"};

/// The first four stages are plain, and a preset always has them. The others are extra.
constexpr bool is_extra(Stage stage) { return stage > Stage::min_p; }

/// What is summed over each tile. `entropy` includes `mass`.
enum class TileSums : u8 { none, mass, entropy, spread };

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

constexpr Range kTopPs{0, 1, true};

/// The extra stages' parameters: as a call gives them, as a row has them, or in the audit's
/// float64.
template <class Real>
struct ExtraValues {
  Real top_n_sigma;
  Real typical_p;
  Real epsilon_cutoff;
  Real eta_cutoff;
  Real xtc_threshold;
  Real xtc_probability;
  Real dynatemp_range;
  Real dynatemp_exponent;
};

struct ExtraRule {
  Stage stage;
  Range range;
  float off = 0;         ///< The default.
  bool switches = true;  ///< Otherwise it only tunes a stage that another parameter turns on.

  [[nodiscard]] constexpr bool turns_on(float value) const {
    return switches && value > 0 && value != off;
  }
};

/// Calls visit(rule, member...) for each parameter, with that member of each of `values`.
template <class Visit, class... Values>
constexpr void for_each_extra(Visit visit, Values&... values) {
  visit(ExtraRule{Stage::top_n_sigma, kFinite}, values.top_n_sigma...);
  visit(ExtraRule{Stage::typical_p, kTopPs, 1}, values.typical_p...);
  visit(ExtraRule{Stage::epsilon_cutoff, kFractions}, values.epsilon_cutoff...);
  visit(ExtraRule{Stage::eta_cutoff, kFractions}, values.eta_cutoff...);
  visit(ExtraRule{Stage::xtc, kFractions, 0.1F, false}, values.xtc_threshold...);
  visit(ExtraRule{Stage::xtc, kFractions}, values.xtc_probability...);
  visit(ExtraRule{Stage::dynatemp, kNotNegative}, values.dynatemp_range...);
  visit(ExtraRule{Stage::dynatemp, kNotNegative, 1, false}, values.dynatemp_exponent...);
}

}  // namespace srt
