// A goodness-of-fit test whose false-alarm rate is bounded at any sample size.
#pragma once

#include <cstdint>

#include "audit/reference.hpp"

namespace srt::audit {

/// How often an event happened in independent trials, whose probabilities may differ.
struct Occurrences {
  double trials = 0;
  double observed = 0;
  Interval expected{0, 0};
  double variance = 0;  ///< The most it can be.

  void add(std::uint64_t new_trials, std::uint64_t new_observed, Interval probability);

  /// An upper bound on the chance of a count this far out on its side.
  [[nodiscard]] double tail_bound() const;
};

/// Many two-sided tests as one, by Bonferroni's bound.
class Fit {
 public:
  void test(const Occurrences& occurrences);

  [[nodiscard]] double p_value() const { return p_value_of(smallest_); }

  /// What the p-value would be if one of the tests had this tail bound.
  [[nodiscard]] double p_value_of(double tail_bound) const;

 private:
  double tests_ = 0;
  double smallest_ = 1;
};

}  // namespace srt::audit
