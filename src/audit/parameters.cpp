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
  const auto is_size = [](double x) { return std::isfinite(x) && x >= 0; };
  const auto is_fraction = [](double x) { return x >= 0 && x <= 1; };
  const auto is_share = [](double x) { return x > 0 && x <= 1; };
  return is_size(temperature) && is_share(top_p) && is_fraction(min_p) &&
         std::isfinite(top_n_sigma) && is_share(typical_p) && is_fraction(epsilon_cutoff) &&
         is_fraction(eta_cutoff) && is_fraction(xtc_threshold) && is_fraction(xtc_probability) &&
         is_size(dynatemp_range) && is_size(dynatemp_exponent);
}

Tolerance own_tolerance(unsigned vocab) { return tolerance_with(vocab, 0); }

Tolerance foreign_tolerance(unsigned vocab) {
  Tolerance tolerance = tolerance_with(vocab, 1e-4);
  tolerance.any_tie_rule = true;
  return tolerance;
}

}  // namespace srt::audit
