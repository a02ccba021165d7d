// What a row asks of its chain, and how far a right sampler may be from float64 in doing that.
#pragma once

#include "core/stage_table.hpp"

namespace srt::audit {

/// XTC's probability is 0 or 1 once the coin is known.
struct RowParameters : ExtraValues<double> {
  double temperature;
  long long top_k;
  double top_p;
  double min_p;
  bool exact_top_k;
  long long min_keep;

  [[nodiscard]] bool valid() const;
};

/// The default is float64 itself.
struct Tolerance {
  double mass_share = 0;      ///< Of top-p and typical-p. Absolute.
  double min_p = 0;           ///< Absolute.
  double min_p_relative = 0;  ///< In addition.
  double threshold = 0;       ///< Of epsilon and XTC. Relative, as are the next three.
  double eta_threshold = 0;
  double dynamic_temperature = 0;
  double deviation = 0;
  double entropy = 0;         ///< Absolute.
  double probability = 0;     ///< In total variation, given the cut.
  bool any_tie_rule = false;  ///< Otherwise, exactly the rule it was asked for.
};

/// The accuracy that our own sampler promises.
Tolerance own_tolerance(unsigned vocab);

/// Room for a sampler that takes its softmax and running sums in f32.
Tolerance foreign_tolerance(unsigned vocab);

}  // namespace srt::audit
