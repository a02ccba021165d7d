// Ranks the list of candidates by radix selection on their keys. For the whole block.
#pragma once

#include "device/gather.cuh"
#include "device/short_ranking.cuh"

namespace srt {

/// The keys from `low` to `high`, both included, in bins of equal width.
struct KeyRange {
  Key low;
  Key high;

  static KeyRange of(ValueRange values) {
    return {key_of(values.low, kLastIndex), key_of(values.high, 0)};
  }

  bool holds(Key key) const { return key >= low && key <= high; }
  u32 bin_of(Key key) const { return static_cast<u32>((high - key) >> shift()); }

  KeyRange bin(u32 index) const {
    const Key first = high - (static_cast<Key>(index) << shift());
    return {first - lesser((1ULL << shift()) - 1, first - low), first};
  }

 private:
  u32 shift() const { return 64 - __clzll((high - low) / kThreads); }
};

namespace detail {

inline void build_list_bins(u32 size, KeyRange range, Weigher weigher) {
  Histogram histogram(shared().list_bins);
  __syncthreads();  // No thread still reads the previous sums.
  histogram.clear();
#pragma unroll 1
  for (u32 i = threadIdx.x; i < size; i += kThreads) {
    const Key key = shared().candidates[i];
    if (range.holds(key)) histogram.add(range.bin_of(key), {1, weigher.weight(value_of(key))});
  }
  histogram.accumulate();
}

/// Answers among the candidates in `range`, which are few enough to sort and reach the limit.
inline Prefix prefix_in_bin(u32 size, KeyRange range, Weigher weigher, Limit limit) {
#pragma unroll 1
  for (u32 i = threadIdx.x; i < size; i += kThreads) {
    const Key key = shared().candidates[i];
    if (range.holds(key)) shared().unsorted[atomicAdd(&shared().unsorted_count, 1U)] = key;
  }
  __syncthreads();
  const u32 count = shared().unsorted_count;
  ShortRanking::sort(shared().unsorted, count);
  if (warp::index() == 0) {
    const Prefix answer = ShortRanking(count, weigher.top, limit.floor).prefix(limit, weigher.rate);
    if (warp::lane() == 0) {
      shared().answer = answer;
      shared().unsorted_count = 0;
    }
  }
  __syncthreads();
  return shared().answer;
}

}  // namespace detail

/// Needs `unsorted_count` cleared, and leaves it so.
class ListRanking {
 public:
  /// The candidates are every token in `values`, and `top` is the row's largest value.
  ListRanking(u32 size, ValueRange values, float top) : size_(size), values_(values), top_(top) {}

  Prefix prefix(Limit limit, Rate rate) {
    const Weigher weigher{rate, top_};
    const float floor = fmaxf(limit.floor, values_.low);
    KeyRange range = KeyRange::of({floor, values_.high});
    const Histogram histogram(shared().list_bins);
    bool build = built_.change_to(floor, rate);
    Tally before{0, 0};
#pragma unroll 1
    for (u32 level = 0;; ++level, build = true) {
      if (build) detail::build_list_bins(size_, range, weigher);
      if (level == 0 && !histogram.total().reaches(limit)) {
        return unreached(histogram.total(), limit, values_.low);
      }
      const Bin bin = histogram.find(remainder(limit, before));
      before = before + bin.before;
      range = range.bin(bin.index);
      if (bin.count <= kShortList) break;
      built_.forget();
    }
    return after(before, detail::prefix_in_bin(size_, range, weigher, remainder(limit, before)));
  }

 private:
  u32 size_;
  ValueRange values_;
  float top_;
  BuiltFor built_;
};

}  // namespace srt
