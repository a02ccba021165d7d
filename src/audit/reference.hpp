// What a right sampler may do with one row, worked out stage by stage in float64.
// It shares no arithmetic with the sampler.
#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "core/options.hpp"
#include "spec/chain.hpp"

namespace srt::audit {

struct RowParameters {
  double temperature;
  long long top_k;
  double top_p;
  double min_p;
  bool exact_top_k = false;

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

/// The accuracy that our own sampler promises.
Tolerance own_tolerance(unsigned vocab);

/// Room for a sampler that takes its softmax and running sums in f32.
Tolerance foreign_tolerance(unsigned vocab);

struct Interval {
  double low;
  double high;
};

class Reference {
 public:
  Reference(std::span<const double> logits, const Chain& chain, Ties ties, RowParameters parameters,
            Tolerance tolerance);

  /// Every token that is not masked, even those below one at +inf.
  static Reference uncut(std::span<const double> logits, double temperature);

  /// The tokens that a right sampler might draw, in order: closed over ties, and with all slack on
  /// the permissive side.
  [[nodiscard]] const std::vector<unsigned>& admissible() const { return order_; }

  /// How many of the first tokens every right sampler keeps.
  [[nodiscard]] std::size_t certain() const { return certain_; }

  /// Whether every right sampler is greedy on this row.
  [[nodiscard]] bool is_greedy() const { return greedy_ || order_.size() == 1; }

  /// The probability of a token ranked from `first` up to `end`, which is at most certain().
  [[nodiscard]] Interval probability(std::size_t first, std::size_t end) const;

  /// The same without the slack, which is all the error that any set of tokens may have.
  [[nodiscard]] Interval share(std::size_t first, std::size_t end) const;
  [[nodiscard]] double slack() const { return slack_; }

  /// The logarithm of the weight that is kept, where the first token weighs 1.
  [[nodiscard]] Interval log_mass() const;

  /// How many tokens a right sampler keeps.
  [[nodiscard]] std::pair<std::size_t, std::size_t> kept() const { return {narrowest_, widest_}; }

  /// The probability of the first token, with no slack.
  [[nodiscard]] double greedy_probability() const { return running_[1] / running_[exact_]; }

  /// The number of first tokens that holds `share` of the probability, at most certain().
  [[nodiscard]] std::size_t quantile(double share) const;

 private:
  /// Only fills `order_`.
  explicit Reference(std::span<const double> logits);

  std::vector<unsigned> order_;
  std::vector<double> running_;  ///< running_[n] is the weight of the first n tokens.
  std::size_t narrowest_ = 1;
  std::size_t exact_ = 1;
  std::size_t widest_ = 1;
  std::size_t certain_ = 1;
  bool greedy_ = false;
  double slack_ = 0;
};

}  // namespace srt::audit
