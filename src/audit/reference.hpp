// What a right sampler may do with one row, worked out stage by stage in float64.
// It shares no arithmetic with the sampler.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "spec/chain.hpp"

namespace srt::audit {

struct RowParameters {
  double temperature;
  long long top_k;
  double top_p;
  double min_p;

  [[nodiscard]] bool valid() const;
};

/// How far a right sampler may be from float64.
struct Tolerance {
  double top_p;           ///< Absolute.
  double min_p;           ///< Absolute.
  double min_p_relative;  ///< In addition.
  double probability;     ///< In total variation, given the cut.
  bool any_tie_rule;      ///< Otherwise, exactly the rule it was asked for.
};

struct Interval {
  double low;
  double high;
};

class Reference {
 public:
  Reference(std::span<const float> logits, const Chain& chain, bool all_ties,
            RowParameters parameters, Tolerance tolerance);

  /// The tokens that a right sampler might draw, in order: closed over ties, and with all slack on
  /// the permissive side.
  [[nodiscard]] const std::vector<unsigned>& admissible() const { return order_; }

  /// How many of the first tokens every right sampler keeps.
  [[nodiscard]] std::size_t certain() const { return certain_; }

  /// Whether every right sampler is greedy on this row.
  [[nodiscard]] bool is_greedy() const { return greedy_ || order_.size() == 1; }

  /// The probability of a token ranked from `first` up to `end`, which is at most certain().
  [[nodiscard]] Interval probability(std::size_t first, std::size_t end) const;

  /// The probability of the first token, with no slack.
  [[nodiscard]] double greedy_probability() const { return running_[1] / running_[exact_]; }

  /// The number of first tokens that holds `share` of the probability, at most certain().
  [[nodiscard]] std::size_t quantile(double share) const;

 private:
  std::vector<unsigned> order_;
  std::vector<double> running_;  ///< running_[n] is the weight of the first n tokens.
  std::size_t narrowest_ = 1;
  std::size_t exact_ = 1;
  std::size_t widest_ = 1;
  std::size_t certain_ = 1;
  bool greedy_ = false;
  double slack_;
};

}  // namespace srt::audit
