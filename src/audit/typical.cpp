// A token's -log p is as far from the entropy as its value is from the mean value, in units of the
// temperature. So a token is kept if those that are nearer to that mean fall short in mass or in
// number. Each value is asked twice: with the fewest that may be nearer, and with the most.
#include "audit/typical.hpp"

#include <algorithm>
#include <cmath>

namespace srt::audit {
namespace {

Ranks joined(Ranks one, Ranks other) {
  if (one.size() == 0 || other.size() == 0) return one.size() == 0 ? other : one;
  return {std::min(one.first, other.first), std::max(one.end, other.end)};
}

/// Below the value at `cuts.outer.first`. It grows with both ends of the cut.
Interval mean_depth_of(const Order& order, const Cuts& cuts, double entropy_slack) {
  const std::vector<Sums> sums = sums_of(order, cuts);
  const double slack = entropy_slack * cuts.temperature.high;
  return {sums.front().mean_depth.low - slack,
          order.depth(cuts.outer.first, cuts.inner.first) + sums.back().mean_depth.high + slack};
}

}  // namespace

Cuts keep_typical(const Order& order, const Cuts& cuts, double typical_p, std::size_t min_keep,
                  const Tolerance& tolerance) {
  const double top = order.value(cuts.outer.first);
  if (std::isinf(top)) return cuts;
  const Interval mean = mean_depth_of(order, cuts, tolerance.entropy);
  const Weights weights(order, cuts);
  const auto depth = [&](Rank rank) { return order.depth(cuts.outer.first, rank); };
  const auto first_at = [&](double least) {
    return first_failing(cuts.outer, [&](Rank rank) { return depth(rank) < least; });
  };
  const auto first_past = [&](double most) {
    return first_failing(cuts.outer, [&](Rank rank) { return depth(rank) <= most; });
  };

  Ranks possible{};
  Ranks certain{};
  for (Rank rank = cuts.outer.first; rank < cuts.outer.end;) {
    const Ranks own = order.ties(rank).within(cuts.outer);
    // Its mirror image in the mean lies between two depths. Even float64 blurs those and its own.
    const double blur = 0x1p-48 * (std::abs(top) + depth(rank) + mean.high);
    const Interval mirror{2 * mean.low - depth(rank) - blur, 2 * mean.high - depth(rank) + blur};
    const Ranks nearer = depth(rank) < mean.low
                             ? Ranks{first_past(depth(rank) + blur), first_at(mirror.low)}
                             : Ranks{first_past(mirror.high), first_at(depth(rank) - blur)};
    if (nearer.within(cuts.inner).size() < min_keep ||
        weights.share(nearer, cuts.inner).low < typical_p + tolerance.mass_share)
      possible = joined(possible, own);

    const Ranks above{first_at(mirror.low), own.first};
    const Ranks below{tolerance.any_tie_rule ? own.first + 1 : own.end,
                      std::max(first_past(mirror.high), own.end)};
    if (above.size() + below.size() < min_keep ||
        weights.share(above, {}).high + weights.share(below, {}).high <
            typical_p - tolerance.mass_share)
      certain = joined(certain, own.within(cuts.inner));
    rank = own.end;
  }
  return {possible, certain.size() > 0 ? certain : Ranks{possible.end - 1, possible.first + 1},
          cuts.temperature};
}

}  // namespace srt::audit
