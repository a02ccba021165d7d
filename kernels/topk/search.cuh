// Finding a floor, a key with a given number of keys at or above it, by radix descent.
#pragma once

#include "device/block.cuh"
#include "device/cluster.cuh"
#include "topk/storage.cuh"

namespace srt {

/// The numbers from `high - span` to `high`, both included.
struct Range {
  u32 high;
  u32 span;

  u32 low() const { return high - span; }
};

/// At least `count` keys are to reach the floor, and at most `slack` more.
struct Quota {
  u32 count;
  u32 slack;
};

/// Whose keys are searched.
enum class Scope { block, cluster };

/// Every thread owns four consecutive bins.
inline uint4& own_bins() { return reinterpret_cast<uint4*>(shared().bins)[threadIdx.x]; }
static_assert(kKeyBins == 4 * kThreads);

/// Where to look first: at most 16 binades from `high`, since bins that span zero are mostly spent
/// on numbers that no row has.
inline Range range_below(u32 high, u32 floor = 0) {
  return {high, lesser(high - floor, (16U << 23) - 1)};
}

/// The same from each thread's largest ordinal. Has a barrier.
inline Range likely_range(u32 floor, u32 own_top) {
  const u32 index = warp::index();
  own_top = warp::max(own_top);
  if (warp::lane() == 0) shared().warp_tops[index] = own_top;
  __syncthreads();
  const u32 top = warp::max(shared().warp_tops[warp::lane() % kWarps]);
  return range_below(top, floor);
}

namespace detail {

/// The thread's bins, summed over the scope. Leaves them zero.
template <Scope kScope>
uint4 take_bins() {
  uint4 sum{};
  if constexpr (kScope == Scope::block) {
    __syncthreads();
    sum = own_bins();
  } else {
    cluster::sync();
#pragma unroll 2
    for (u32 from = 0; from < cluster::size(); ++from) {
      const uint4 bins = cluster::peer(own_bins(), from);
      sum = {sum.x + bins.x, sum.y + bins.y, sum.z + bins.z, sum.w + bins.w};
    }
    cluster::sync();  // Every block has read these bins before they are cleared.
  }
  own_bins() = {};
  return sum;
}

struct Bin {
  u32 index;
  u32 before;  ///< The keys in earlier bins.
  u32 count;   ///< 0 if all the bins together hold too few.
};

/// The bin of the `rank`-th key, counted from 1.
inline Bin find_bin(uint4 bins, u32 rank) {
  Storage& s = shared();
  const u32 own = bins.x + bins.y + bins.z + bins.w;
  const block::Sums<u32> sums = block::scan(own, s.warp_totals[0]);
  if (sums.before < rank && rank <= sums.before + own) {
    Bin bin{threadIdx.x * 4, sums.before, bins.x};
    const auto move_on = [&](u32 next) {
      if (bin.before + bin.count < rank) bin = {bin.index + 1, bin.before + bin.count, next};
    };
    move_on(bins.y);
    move_on(bins.z);
    move_on(bins.w);
    s.found_bin = bin.index;
    s.found_before = bin.before;
    s.found_count = bin.count;
    s.finalist_count = 0;
  }
  __syncthreads();
  return sums.total < rank ? Bin{0, sums.total, 0}
                           : Bin{s.found_bin, s.found_before, s.found_count};
}

/// The keys that are still in question: a range of ordinals, or at last a range of the inverted
/// indices that tie at one ordinal. Either way a key's depth is 32 bits, which halves the work on
/// each.
struct Contest {
  Range range;
  bool tied;
  u32 tie;

  /// Calls visit(depth, ordinal, index) for each key in the contest. The first has depth 0.
  template <class ForEachScore, class Visit>
  void for_each(ForEachScore for_each_score, Visit visit) const {
    if (tied) {
      for_each_score([&](u32 ordinal, u32 index) {
        const u32 depth = index - ~range.high;
        if (ordinal == tie && depth <= range.span) visit(depth, ordinal, index);
      });
    } else {
      for_each_score([&](u32 ordinal, u32 index) {
        const u32 depth = range.high - ordinal;
        if (depth <= range.span) visit(depth, ordinal, index);
      });
    }
  }

  Key floor() const {
    return tied ? key_of_ordinal(tie, ~range.low()) : key_of_ordinal(range.low(), kLastIndex);
  }
};

/// The `rank`-th of the contest's `count` keys, which are at most kFinalists.
template <class ForEachScore>
Key rank_finalists(ForEachScore for_each_score, const Contest& contest, u32 count, u32 rank) {
  Storage& s = shared();
  contest.for_each(for_each_score, [&](u32, u32 ordinal, u32 index) {
    s.finalists[atomicAdd(&s.finalist_count, 1U)] = key_of_ordinal(ordinal, index);
  });
  __syncthreads();
  if (warp::index() * (warp::kLanes / 4) < count) {
    const u32 own = threadIdx.x / 4;
    const Key key = own < count ? s.finalists[own] : 0;
    u32 above = 0;
#pragma unroll 2
    for (u32 i = threadIdx.x % 4; i < count; i += 4) above += block::is_above(s.finalists[i], key);
    if (block::sum_of_four(above) + 1 == rank && own < count) s.found_key = key;
  }
  __syncthreads();
  return s.found_key;
}

}  // namespace detail

/// for_each_score(visit) calls visit(ordinal, index) for each of the thread's scores. Together they
/// meet the quota, and none is above `ordinals`, whose low end is only a hint.
template <Scope kScope, class ForEachScore>
Key find_floor(ForEachScore for_each_score, Range ordinals, u32 last_index, Quota quota) {
  detail::Contest contest{ordinals, false, 0};
  Range& range = contest.range;
#pragma unroll 1
  while (true) {
    const u32 shift = 32 - __clz(range.span / kKeyBins);
    contest.for_each(for_each_score,
                     [&](u32 depth, u32, u32) { atomicAdd(&shared().bins[depth >> shift], 1U); });
    const detail::Bin bin = detail::find_bin(detail::take_bins<kScope>(), quota.count);
    quota.count -= bin.before;
    if (bin.count == 0) {
      range = {range.low() - 1, range.low() - 1};
      continue;
    }
    const u32 depth = bin.index << shift;
    range = {range.high - depth, lesser((1U << shift) - 1, range.span - depth)};
    if (bin.count <= quota.count + quota.slack) return contest.floor();
    if constexpr (kScope == Scope::block) {
      if (bin.count <= kFinalists)
        return detail::rank_finalists(for_each_score, contest, bin.count, quota.count);
    }
    if (range.span == 0) contest = {{~0U, last_index}, true, range.high};
  }
}

}  // namespace srt
