// A row's tokens from the largest value down. A rank is a place in this order, from 0.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace srt::audit {

using Rank = std::size_t;

/// The ranks from `first` up to `end`. It is empty unless `end` is the larger.
struct Ranks {
  Rank first;
  Rank end;

  [[nodiscard]] std::size_t size() const { return end > first ? end - first : 0; }
  [[nodiscard]] bool contains(Rank rank) const { return rank >= first && rank < end; }
  [[nodiscard]] Ranks within(Ranks other) const;
};

class Order {
 public:
  /// It leaves out NaN and -inf. An empty row has token 0 alone, which is what a sampler gives.
  explicit Order(std::span<const double> logits);

  [[nodiscard]] bool is_empty_row() const { return empty_row_; }
  [[nodiscard]] std::size_t size() const { return tokens_.size(); }
  [[nodiscard]] unsigned token(Rank rank) const { return tokens_[rank]; }
  [[nodiscard]] double value(Rank rank) const { return values_[rank]; }

  /// How far the value at `rank` is below that at `top`. It is 0 between two at +inf.
  [[nodiscard]] double depth(Rank top, Rank rank) const {
    return values_[rank] == values_[top] ? 0 : values_[top] - values_[rank];
  }

  /// The ranks that have the same value as this one.
  [[nodiscard]] Ranks ties(Rank rank) const;

  /// The fewest ranks that include these and do not part equal values.
  [[nodiscard]] Ranks with_ties(Ranks ranks) const;

  /// The most of these ranks that do not part equal values. Each end is moved on its own.
  [[nodiscard]] Ranks without_parted_ties(Ranks ranks) const;

 private:
  std::vector<unsigned> tokens_;
  std::vector<double> values_;
  bool empty_row_;
};

/// The first of `ranks` that fails `holds`, which no later one may pass; or else their end.
template <class Holds>
Rank first_failing(Ranks ranks, Holds holds) {
  while (ranks.size() > 0) {
    const Rank middle = ranks.first + ranks.size() / 2;
    ranks = holds(middle) ? Ranks{middle + 1, ranks.end} : Ranks{ranks.first, middle};
  }
  return ranks.first;
}

}  // namespace srt::audit
