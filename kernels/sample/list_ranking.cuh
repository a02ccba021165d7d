// Ranks the list of candidates by radix selection on their keys. For the whole block.
#pragma once

#include "sample/gather.cuh"
#include "sample/histogram.cuh"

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
  ListHistogram histogram(shared().list_bins);
  __syncthreads();  // No thread still reads the previous sums.
  histogram.clear();
#pragma unroll 1
  for (u32 i = threadIdx.x; i < size; i += kThreads) {
    const Key key = shared().candidates[i];
    if (range.holds(key)) histogram.add(range.bin_of(key), {1, weigher.weight(value_of(key))});
  }
  histogram.accumulate();
}

/// Answers among the `count` candidates in `range`, which fit a short list and reach the limit.
inline Prefix prefix_in_bin(u32 size, KeyRange range, u32 count, Weigher weigher, Limit limit) {
  Storage& s = shared();
#pragma unroll 1
  for (u32 i = threadIdx.x; i < size; i += kThreads) {
    const Key key = s.candidates[i];
    if (!range.holds(key)) continue;
    s.bin_entries[atomicAdd(&s.bin_size, 1U)] = {key, weigher.weight(value_of(key))};
  }
  __syncthreads();
  if (warp::index() * (warp::kLanes / 4) < count) {
    const Weighed mine = s.bin_entries[min(threadIdx.x / 4, count - 1)];
    Tally before{0, 0};
#pragma unroll 2
    for (u32 i = threadIdx.x % 4; i < count; i += 4) {
      const Weighed other = s.bin_entries[i];
      if (other.key > mine.key) before = before + Tally{1, other.weight};
    }
    before = {block::sum_of_four(before.count), block::sum_of_four(before.mass)};
    const Tally through = before + Tally{1, mine.weight};
    if (threadIdx.x % 4 == 0 && threadIdx.x / 4 < count && through.reaches(limit) &&
        !before.reaches(limit)) {
      s.answer = {End::reached, through.count, through.mass, mine.key};
      s.bin_size = 0;
    }
  }
  __syncthreads();
  return s.answer;
}

}  // namespace detail

/// Needs `bin_size` cleared, and leaves it so.
class ListRanking {
 public:
  /// The candidates include every token in `values`, and `top` is the row's largest value. If those
  /// tokens are known to reach the limit, `count` is their number.
  ListRanking(u32 size, ValueRange values, float top, u32 count = kAnyCount)
      : size_(size), count_(count), values_(values), top_(top) {}

  Prefix prefix(Limit limit, Rate rate) {
    const Weigher weigher{rate, top_};
    const float floor = fmaxf(limit.floor, values_.low);
    KeyRange range = KeyRange::of({floor, values_.high});
    const ListHistogram histogram(shared().list_bins);
    Tally before{0, 0};
    u32 count = count_;
#pragma unroll 1
    for (u32 level = 0; count > kShortList; ++level) {
      if (level != 0) built_.forget();
      if (level != 0 || built_.change_to(floor, rate))
        detail::build_list_bins(size_, range, weigher);
      if (level == 0 && !histogram.total().reaches(limit)) {
        return unreached(histogram.total(), limit, values_.low);
      }
      const Bin bin = histogram.find(remainder(limit, before));
      before = before + bin.before;
      range = range.bin(bin.index);
      count = bin.own.count;
    }
    return after(before,
                 detail::prefix_in_bin(size_, range, count, weigher, remainder(limit, before)));
  }

 private:
  u32 size_;
  u32 count_;
  ValueRange values_;
  float top_;
  BuiltFor built_;
};

}  // namespace srt
