// What a right sampler may do with one row, worked out stage by stage in float64.
// It shares no arithmetic with the sampler.
#pragma once

#include "audit/stages.hpp"

namespace srt::audit {

/// What a row's chain does on one side of XTC's coin.
struct Outcome {
  double chance;
  Cuts cuts;
  Ranks admissible;  ///< Closed over ties, and with all slack on the permissive side.
  Ranks certain;     ///< Every right sampler keeps these very tokens.
  Weights possible;
  Weights exact;  ///< With no slack.
};

/// A place counts through the admissible tokens, from 0.
class Reference {
 public:
  Reference(std::span<const double> logits, const Chain& chain, Ties ties, RowParameters parameters,
            Tolerance tolerance);

  [[nodiscard]] const Order& order() const { return order_; }

  /// Two if XTC's coin is open, and otherwise one. The probabilities are those of their mixture.
  [[nodiscard]] const std::vector<Outcome>& outcomes() const { return outcomes_; }

  /// The tokens that a right sampler might draw, in order.
  [[nodiscard]] const std::vector<unsigned>& admissible() const { return admissible_; }

  /// The number of places up to the last token that every right sampler keeps in some outcome.
  [[nodiscard]] std::size_t certain() const { return certain_; }

  /// Whether every right sampler is greedy on this row.
  [[nodiscard]] bool is_greedy() const { return greedy_ || admissible_.size() == 1; }

  /// The probability of a token placed from `first` up to `end`, which is larger.
  [[nodiscard]] Interval probability(std::size_t first, std::size_t end) const;

  /// The same without the slack, which is all the error that any set of tokens may have.
  [[nodiscard]] Interval share(std::size_t first, std::size_t end) const;
  [[nodiscard]] double slack() const { return slack_; }

  /// The probability of the first admissible token, with no slack.
  [[nodiscard]] double greedy_probability() const;

  /// The number of first places that holds `share` of the probability, at most certain().
  [[nodiscard]] std::size_t quantile(double share) const;

 private:
  /// How far the probability up to and including `place` exceeds `share`, with no slack.
  [[nodiscard]] double excess(std::size_t place, double share) const;

  Order order_;
  std::vector<Outcome> outcomes_;
  std::vector<unsigned> admissible_;
  std::vector<Rank> ranks_;  ///< Of those.
  std::size_t certain_ = 0;
  bool greedy_;
  double slack_;
};

}  // namespace srt::audit
