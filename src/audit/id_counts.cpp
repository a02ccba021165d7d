#include "audit/id_counts.hpp"

#include <algorithm>
#include <bit>

namespace srt::audit {

void IdCounts::Count::operator+=(const Count& other) {
  observed += other.observed;
  expected = {expected.low + other.expected.low, expected.high + other.expected.high};
}

void IdCounts::add(const Reference& reference, std::span<const std::uint64_t> by_rank,
                   std::size_t draws) {
  const auto trials = static_cast<double>(draws);
  trials_ += trials;
  slack_ += trials * reference.slack();
  // The later tokens depend on rounding and on the tie rule, so no event has them.
  for (std::size_t rank = 0; rank < reference.certain(); ++rank) {
    const std::size_t id = reference.admissible()[rank];
    if (id >= counts_.size()) counts_.resize(std::bit_ceil(id + 1));
    const Interval share = reference.share(rank, rank + 1);
    counts_[id] += {static_cast<double>(by_rank[rank]), {trials * share.low, trials * share.high}};
  }
}

void IdCounts::test(Fit& fit) const {
  std::vector<Count> ranges = counts_;
  while (ranges.size() > 1) {
    // Dropping the highest bit folds the ranges onto one another, and dropping the lowest joins
    // them.
    std::vector<Count> lanes = ranges;
    for (std::size_t half = lanes.size() / 2; half > 0; half /= 2) {
      for (std::size_t i = 0; i < half; ++i) {
        test(fit, lanes[i]);
        test(fit, lanes[i + half]);
        lanes[i] += lanes[i + half];
      }
    }
    for (std::size_t i = 0; i < ranges.size() / 2; ++i) {
      ranges[i] = ranges[2 * i];
      ranges[i] += ranges[2 * i + 1];
    }
    ranges.resize(ranges.size() / 2);
  }
}

void IdCounts::test(Fit& fit, const Count& count) const {
  if (count.expected.high == 0) return;
  const Interval expected{std::max(count.expected.low - slack_, 0.0),
                          std::min(count.expected.high + slack_, trials_)};
  // The variance of a count of events is at most its mean.
  fit.test({trials_,
            count.observed,
            {std::min(expected.low, expected.high), expected.high},
            expected.high});
}

}  // namespace srt::audit
