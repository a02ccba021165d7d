// The cuts that rounding leaves open, and bounds that hold for every one of them.
#pragma once

#include "audit/order.hpp"

namespace srt::audit {

struct Interval {
  double low;
  double high;
};

/// A cut is the ranks that survive, which are never none, and their temperature. These are all the
/// cuts whose ends lie between those of `inner` and `outer`.
///
///     outer.first    inner.first           inner.end    outer.end
///          | may survive  |   always survive    | may survive |
///
/// If no rank always survives, `inner.end` may come before `inner.first`.
struct Cuts {
  Ranks outer;
  Ranks inner;
  Interval temperature{1, 1};  ///< Above 0.

  static Cuts exactly(Ranks ranks, double temperature = 1) {
    return {ranks, ranks, {temperature, temperature}};
  }

  /// Of the survivors.
  [[nodiscard]] std::size_t fewest() const { return inner.size() > 0 ? inner.size() : 1; }
  [[nodiscard]] std::size_t most() const { return outer.size(); }

  /// The earliest end of a cut that starts at `first`.
  [[nodiscard]] Rank earliest_end(Rank first) const {
    return inner.end > first ? inner.end : first + 1;
  }
};

/// Sums of exp((value - top) / temperature), where top is the value at `outer.first`.
class Weights {
 public:
  Weights(const Order& order, const Cuts& cuts);

  /// Of those of the ranks that may survive.
  [[nodiscard]] Interval of(Ranks ranks) const;

  /// Of the survivors.
  [[nodiscard]] Interval total() const { return total_; }

  /// The probability of a token among `ranks`, if those of `certain` always survive.
  [[nodiscard]] Interval share(Ranks ranks, Ranks certain) const;

 private:
  Ranks outer_;
  std::vector<Interval> running_;  ///< 0 at `inner.first`, so a heavy head costs no precision.
  Interval total_;
};

/// Bounds for the cuts that start at one rank.
struct Sums {
  Rank first;
  Interval log_mass;  ///< The first survivor weighs 1.
  Interval entropy;
  Interval mean_depth;  ///< Below the first survivor, weighted by probability.
};

/// For each rank that may be the first survivor, in order.
std::vector<Sums> sums_of(const Order& order, const Cuts& cuts);

/// Of the survivors' probabilities.
Interval entropy_of(const Order& order, const Cuts& cuts);

/// The standard deviation of the survivors' values.
Interval deviation_of(const Order& order, const Cuts& cuts);

}  // namespace srt::audit
