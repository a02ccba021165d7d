#include "audit/cuts.hpp"

#include <algorithm>
#include <cmath>

namespace srt::audit {
namespace {

/// The sums of some last ranks, against the first of them. They grow toward the head.
struct Tail {
  double mass = 1;
  double moment = 0;  ///< The sum of weight times depth.

  /// Adds a token that is `gap` above the first so far.
  void prepend(double gap, double temperature) {
    const double ratio = std::exp(-gap / temperature);
    moment = ratio > 0 ? ratio * (moment + gap * mass) : 0;
    mass = 1 + ratio * mass;
  }
};

/// The sum of the squares of the values' distances from their mean.
double scatter_of(const Order& order, Ranks ranks) {
  double mean = 0;
  for (Rank rank = ranks.first; rank < ranks.end; ++rank)
    mean += order.depth(ranks.first, rank) / static_cast<double>(ranks.size());
  double scatter = 0;
  for (Rank rank = ranks.first; rank < ranks.end; ++rank)
    scatter += std::pow(order.depth(ranks.first, rank) - mean, 2);
  return scatter;
}

}  // namespace

Weights::Weights(const Order& order, const Cuts& cuts)
    : outer_(cuts.outer), running_(outer_.size() + 1) {
  const auto plus = [&](Interval sum, double sign, std::size_t place) {
    const double depth = order.depth(outer_.first, outer_.first + place);
    const auto [cold, hot] = cuts.temperature;
    const double least = std::exp(-depth / cold);
    return Interval{sum.low + sign * least,
                    sum.high + sign * (hot == cold ? least : std::exp(-depth / hot))};
  };
  const Rank origin = cuts.inner.first;
  for (std::size_t i = origin - outer_.first; i < outer_.size(); ++i)
    running_[i + 1] = plus(running_[i], 1, i);
  for (std::size_t i = origin - outer_.first; i > 0; --i)
    running_[i - 1] = plus(running_[i], -1, i - 1);
  total_ = {of({origin, cuts.earliest_end(origin)}).low, of(outer_).high};
}

Interval Weights::of(Ranks ranks) const {
  ranks = ranks.within(outer_);
  if (ranks.size() == 0) return {0, 0};
  const Interval before = running_[ranks.first - outer_.first];
  const Interval after = running_[ranks.end - outer_.first];
  return {after.low - before.low, after.high - before.high};
}

Interval Weights::share(Ranks ranks, Ranks certain) const {
  if (ranks.within(outer_).size() == 0) return {0, 0};
  // The least total may underflow to 0, and fmin takes both infinity and NaN to 1.
  return {of(ranks.within(certain)).low / total_.high, std::fmin(of(ranks).high / total_.low, 1)};
}

// From a given first rank, all three sums grow with the end and with the temperature.
std::vector<Sums> sums_of(const Order& order, const Cuts& cuts) {
  const auto [cold, hot] = cuts.temperature;
  std::vector<Sums> sums;
  Tail least;
  Tail most;
  for (Rank end = cuts.outer.end; end > cuts.outer.first; --end) {
    const Rank first = end - 1;
    if (end < cuts.inner.end) least.prepend(order.depth(first, end), cold);
    if (end < cuts.outer.end) most.prepend(order.depth(first, end), hot);
    if (first > cuts.inner.first) continue;
    const Interval log_mass{std::log(least.mass), std::log(most.mass)};
    const Interval depth{least.moment / least.mass, most.moment / most.mass};
    sums.push_back({first,
                    log_mass,
                    {log_mass.low + depth.low / cold, log_mass.high + depth.high / hot},
                    depth});
  }
  std::ranges::reverse(sums);
  return sums;
}

Interval entropy_of(const Order& order, const Cuts& cuts) {
  Interval entropy{HUGE_VAL, 0};
  for (const Sums& sums : sums_of(order, cuts))
    entropy = {std::min(entropy.low, sums.entropy.low), std::max(entropy.high, sums.entropy.high)};
  return entropy;
}

// No added value lessens the scatter.
Interval deviation_of(const Order& order, const Cuts& cuts) {
  return {std::sqrt(scatter_of(order, cuts.inner) / static_cast<double>(cuts.most())),
          std::sqrt(scatter_of(order, cuts.outer) / static_cast<double>(cuts.fewest()))};
}

}  // namespace srt::audit
