#include "audit/parameters.hpp"

#include <cmath>

namespace srt::audit {
namespace {

/// The bounds of docs/sampling.md and docs/stages.md, with `rounding` added to their e.
Tolerance tolerance_with(unsigned vocab, double rounding) {
  const double own = 1e-6 + vocab * 0x1p-40;
  const double e = own + rounding;
  return {.mass_share = e,
          .min_p = own,
          .min_p_relative = rounding,
          .threshold = 1e-5 + e,
          .eta_threshold = 2e-5 + 32 * e,
          .dynamic_temperature = 1e-5,
          .deviation = 1e-3,
          .entropy = 1e-5 + 32 * e,
          .probability = e};
}

}  // namespace

bool RowParameters::valid() const {
  bool valid = std::isfinite(temperature) && temperature >= 0 && top_p > 0 && top_p <= 1 &&
               min_p >= 0 && min_p <= 1;
  for_each_extra(
      [&](ExtraRule rule, double value) {
        valid = valid && rule.range.contains(static_cast<float>(value));
      },
      *this);
  return valid;
}

Tolerance own_tolerance(unsigned vocab) { return tolerance_with(vocab, 0); }

Tolerance foreign_tolerance(unsigned vocab) {
  Tolerance tolerance = tolerance_with(vocab, 1e-4);
  tolerance.any_tie_rule = true;
  return tolerance;
}

}  // namespace srt::audit
