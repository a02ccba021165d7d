// Finding a threshold by radix descent, which takes several passes and works for any scores.
#pragma once

#include "topk/histogram.cuh"

namespace srt::topk {

/// The numbers from `high - span` to `high`, both included.
struct Interval {
  u32 high;
  u32 span;

  static Interval all() { return {~0U, ~0U}; }

  u32 low() const { return high - span; }
};

/// At least `count` keys are to reach the threshold, and at most `slack` more.
struct Quota {
  u32 count;
  u32 slack;
};

/// A key that the quota of the team's scores within `ordinals` reach, of which there are enough.
/// for_each_score(visit) calls visit(ordinal, precedence) for each of the thread's. The histogram
/// may be in any state.
///
/// It narrows the range of ordinals, and then that of the inverted precedences which tie at one.
/// Either way a key's depth in the range has 32 bits, which halves the work on each.
template <class ForEachScore>
Key find_threshold(Histogram& histogram, Team team, ForEachScore for_each_score, Interval ordinals,
                   Quota quota) {
  Interval range = ordinals;
  bool tied = false;
#pragma unroll 1
  while (true) {
    team.sync();
    histogram.clear();
    __syncthreads();
    const u32 shift = 32 - __clz(range.span >> bin_bits());
    for_each_score([&](u32 ordinal, u32 precedence) {
      const u32 depth = range.high - (tied ? ~precedence : ordinal);
      const bool inside = depth <= range.span && (!tied || ordinal == ordinals.high);
      histogram.add(inside ? depth >> shift : 1U << bin_bits());
    });
    const Bin bin = histogram.find(team, quota.count);
    quota.count -= bin.before;
    const u32 depth = bin.index << shift;
    range = {range.high - depth, lesser((1U << shift) - 1, range.span - depth)};
    if (warp::uniform(bin.count <= quota.count + quota.slack)) {
      return tied ? key_of_ordinal(ordinals.high, ~range.low())
                  : key_of_ordinal(range.low(), kLastIndex);
    }
    if (range.span == 0) {
      ordinals = range;
      range = {~0U, kLastIndex};
      tied = true;
    }
  }
}

}  // namespace srt::topk
