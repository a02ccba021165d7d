// Finding a threshold, a key with a given number of keys at or above it, by radix descent.
#pragma once

#include "device/all_pairs.cuh"
#include "device/cluster.cuh"
#include "topk/shape.cuh"

namespace srt::topk {

/// The numbers from `high - span` to `high`, both included.
struct Interval {
  u32 high;
  u32 span;

  u32 low() const { return high - span; }
};

/// At least `count` keys are to reach the threshold, and at most `slack` more.
struct Quota {
  u32 count;
  u32 slack;
};

/// Whose keys are searched.
enum class Scope { block, cluster };

/// Where to look first: at most 16 binades from `high`, since bins that span zero are mostly spent
/// on numbers that no row has.
inline Interval range_below(u32 high, u32 lowest = 0) {
  return {high, lesser(high - lowest, (16U << 23) - 1)};
}

/// The keys that are still in question: a range of ordinals, or at last a range of the inverted
/// indices that tie at one ordinal. Either way a key's depth is 32 bits, which halves the work on
/// each.
struct SearchRange {
  Interval range;
  bool tied;
  u32 tie;

  /// Calls visit(depth, ordinal, index) for each key in the range. The first has depth 0.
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

  Key lowest_key() const {
    return tied ? key_of_ordinal(tie, ~range.low()) : key_of_ordinal(range.low(), kLastIndex);
  }
};

/// Lives in shared memory. Its functions are for the whole block.
class ThresholdSearch {
 public:
  /// A search leaves it cleared for the next.
  void clear() { own_bins() = {}; }

  /// As range_below, from each thread's largest ordinal. It has a barrier.
  Interval likely_range(u32 lowest, u32 own_max) {
    const u32 index = warp::index();
    own_max = warp::max(own_max);
    if (warp::lane() == 0) warp_maxima_[index] = own_max;
    __syncthreads();
    return range_below(warp::max(warp_maxima_[warp::lane() % kWarps]), lowest);
  }

  /// for_each_score(visit) calls visit(ordinal, index) for each of the thread's scores. Together
  /// they meet the quota, and none is above `ordinals`, whose low end is only a hint.
  template <Scope kScope, class ForEachScore>
  Key find(ForEachScore for_each_score, Interval ordinals, u32 last_index, Quota quota) {
    SearchRange search{ordinals, false, 0};
    Interval& range = search.range;
#pragma unroll 1
    while (true) {
      const u32 shift = 32 - __clz(range.span / kKeyBins);
      search.for_each(for_each_score,
                      [&](u32 depth, u32, u32) { atomicAdd(&bins_[depth >> shift], 1U); });
      const Bin bin = find_bin(take_bins<kScope>(), quota.count);
      quota.count -= bin.before;
      if (bin.count == 0) {
        range = {range.low() - 1, range.low() - 1};
        continue;
      }
      const u32 depth = bin.index << shift;
      range = {range.high - depth, lesser((1U << shift) - 1, range.span - depth)};
      if (bin.count <= quota.count + quota.slack) return search.lowest_key();
      if constexpr (kScope == Scope::block) {
        if (bin.count <= kFinalists)
          return find_finalist(for_each_score, search, bin.count, quota.count);
      }
      if (range.span == 0) search = {{~0U, last_index}, true, range.high};
    }
  }

 private:
  static constexpr u32 kFinalists = all_pairs::kEntries;
  static_assert(kKeyBins == 4 * kThreads);

  struct Bin {
    u32 index;
    u32 before;  ///< The keys in earlier bins.
    u32 count;   ///< 0 if all the bins together hold too few.
  };

  /// Every thread owns four consecutive bins.
  uint4& own_bins() { return reinterpret_cast<uint4*>(bins_)[threadIdx.x]; }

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
    clear();
    return sum;
  }

  /// The bin of the `rank`-th key, counted from 1.
  Bin find_bin(uint4 bins, u32 rank) {
    const u32 own = bins.x + bins.y + bins.z + bins.w;
    const block::Sums<u32> sums = block::scan(own, warp_totals_);
    if (sums.before < rank && rank <= sums.before + own) {
      Bin bin{threadIdx.x * 4, sums.before, bins.x};
      const auto move_on = [&](u32 next) {
        if (bin.before + bin.count < rank) bin = {bin.index + 1, bin.before + bin.count, next};
      };
      move_on(bins.y);
      move_on(bins.z);
      move_on(bins.w);
      found_bin_ = bin;
      finalist_count_ = 0;
    }
    __syncthreads();
    return sums.total < rank ? Bin{0, sums.total, 0} : found_bin_;
  }

  /// The `rank`-th of the `count` keys in `search`, which are at most kFinalists.
  template <class ForEachScore>
  Key find_finalist(ForEachScore for_each_score, const SearchRange& search, u32 count, u32 rank) {
    search.for_each(for_each_score, [&](u32, u32 ordinal, u32 index) {
      finalists_[atomicAdd(&finalist_count_, 1U)] = key_of_ordinal(ordinal, index);
    });
    __syncthreads();
    all_pairs::rank<kFinalists, all_pairs::Padding::none>(finalists_, count,
                                                          [&](Key key, u32 above) {
                                                            if (above + 1 == rank) found_key_ = key;
                                                          });
    __syncthreads();
    return found_key_;
  }

  alignas(16) u32 bins_[kKeyBins];
  alignas(16) Key finalists_[kFinalists];
  u32 warp_totals_[kWarps];
  u32 warp_maxima_[kWarps];
  Bin found_bin_;
  u32 finalist_count_;
  Key found_key_;
};

}  // namespace srt::topk
