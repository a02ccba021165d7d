// Ranks the list of candidates by radix selection on their keys. For the whole block.
#pragma once

#include "sampler/gather.cuh"
#include "sampler/histogram.cuh"
#include "sampler/ranking.cuh"

namespace srt::sampler {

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

/// The candidates of the last bin of a selection. It lives in shared memory.
class LastBin {
 public:
  void clear() {
    if (clears_words()) size_ = 0;
  }

  /// Answers among the `count` keys in `range`, which fit a short list and reach the limit. It
  /// leaves this cleared.
  template <class AnyWeigher>
  Prefix prefix(const Key* keys, u32 size, KeyRange range, u32 count, AnyWeigher weigher,
                Limit limit) {
#pragma unroll 1
    for (u32 i = threadIdx.x; i < size; i += kThreads) {
      const Key key = keys[i];
      if (range.holds(key)) entries_[atomicAdd(&size_, 1U)] = {key, weigher.weight(value_of(key))};
    }
    __syncthreads();
    all_pairs::sum<kShortList, all_pairs::Padding::none>(
        entries_, count,
        [](Entry other, Entry own) {
          return other.key > own.key ? Tally{1, other.weight} : Tally{0, 0};
        },
        [&](Entry own, Tally before) {
          const Tally through = before + Tally{1, own.weight};
          if (before.reaches(limit) || !through.reaches(limit)) return;
          answer_ = {End::reached, through.count, through.mass, own.key};
          size_ = 0;
        });
    __syncthreads();
    return answer_;
  }

 private:
  struct alignas(16) Entry {
    Key key;
    u64 weight;
  };

  Entry entries_[kShortList];
  Prefix answer_;
  u32 size_;
};

using ListHistogram = Histogram<kThreads, false>;

template <class By>
class ListRanking {
 public:
  /// What it remembers from one question to the next.
  struct Memory {
    u32 size = 0;
    u32 count = kAnyCount;
    ValueRange values{};
    BuiltFor<By> built;
  };

  ListRanking(const Candidates& candidates, ListHistogram& histogram, LastBin& last_bin,
              float row_max)
      : keys_(candidates.keys()), histogram_(histogram), last_bin_(last_bin), row_max_(row_max) {}

  /// Starts on a list of `size` candidates, which include every token in `values`. If those tokens
  /// are known to reach the next limit, `count` is their number.
  void reset(u32 size, ValueRange values, u32 count = kAnyCount) { m_ = {size, count, values, {}}; }

  Memory& memory() { return m_; }
  float low() const { return m_.values.low; }

  Prefix prefix(Limit limit, By by) {
    const auto weigher = weigher_of(by, row_max_);
    const float threshold = fmaxf(limit.threshold, m_.values.low);
    KeyRange range = KeyRange::of({threshold, m_.values.high});
    Tally before{0, 0};
    u32 count = m_.count;
#pragma unroll 1
    for (u32 level = 0; count > kShortList; ++level) {
      if (level != 0) m_.built.forget();
      if (level != 0 || m_.built.change_to(threshold, by)) build(range, weigher);
      if (level == 0 && !histogram_.total().reaches(limit))
        return unreached(histogram_.total(), limit, m_.values.low);
      const Bin bin = histogram_.find(remainder(limit, before));
      before = before + bin.before;
      range = range.bin(bin.index);
      count = bin.own.count;
    }
    return after(before,
                 last_bin_.prefix(keys_, m_.size, range, count, weigher, remainder(limit, before)));
  }

 private:
  template <class AnyWeigher>
  void build(KeyRange range, AnyWeigher weigher) {
    histogram_.clear();
#pragma unroll 1
    for (u32 i = threadIdx.x; i < m_.size; i += kThreads) {
      const Key key = keys_[i];
      if (range.holds(key)) histogram_.add(range.bin_of(key), {1, weigher.weight(value_of(key))});
    }
    histogram_.accumulate();
  }

  const Key* keys_;
  ListHistogram& histogram_;
  LastBin& last_bin_;
  float row_max_;
  Memory m_;
};

}  // namespace srt::sampler
