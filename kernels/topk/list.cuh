// A row that is too long to hold: each block lists its own candidates in shared memory.
#pragma once

#include "topk/choose.cuh"
#include "topk/collect.cuh"
#include "topk/guess.cuh"

namespace srt::topk {

/// The Scores of choose.cuh. A thread's places are consecutive slots.
class List {
 public:
  /// An odd number of slots for each thread has no bank conflicts.
  List(const Window& window, const Slot* slots, u32 size)
      : window_(window),
        slots_(slots),
        each_(divide_up(size, kThreads) | 1),
        own_(clamped<i32>(size - threadIdx.x * each_, 0, each_)) {}

  template <class Visit>
  void for_each_value(Visit visit) const {
    for_each_slot([&](u32, Slot slot) { visit(slot.value()); });
  }

  Split split(Bracket bracket) const {
    Split split{};
    for_each_slot([&](u32 i, Slot slot) {
      split.above |= slot.value() >= bracket.high ? 1U << i : 0;
      split.within |= slot.value() >= bracket.low ? 1U << i : 0;
    });
    return {split.above, split.within & ~split.above};
  }

  Selected at(u32 place) const {
    const Slot slot = slots_[place / kPlaces * each_ + place % kPlaces];
    return {slot.bits(), window_.index_of(slot.token)};
  }

  u32 best(Histogram& histogram, Team team, Interval ordinals, u32 count) const {
    const auto for_each_score = [&](auto visit) {
      for_each_slot([&](u32, Slot slot) { visit(ordinal_of(key(slot)), index_of(key(slot))); });
    };
    const Key threshold = find_threshold(histogram, team, for_each_score, ordinals, {count, 0});
    u32 mask = 0;
    for_each_slot([&](u32 i, Slot slot) { mask |= key(slot) >= threshold ? 1U << i : 0; });
    return mask;
  }

 private:
  static_assert((divide_up(kCandidates, kThreads) | 1) <= kPlaces);

  Key key(Slot slot) const {
    return key_of_ordinal(ordinal_with_nan_last(slot.value()),
                          precedence(window_.index_of(slot.token)));
  }

  template <class Visit>
  void for_each_slot(Visit visit) const {
#pragma unroll 4
    for (u32 i = 0; i < own_; ++i) visit(i, slots_[threadIdx.x * each_ + i]);
  }

  const Window& window_;
  const Slot* slots_;
  u32 each_;
  u32 own_;
};

namespace detail {

/// A threshold that cannot fail, after too few or too many scores have `reached` a guess.
inline Key corrected(Histogram& histogram, const Window& window, Key guess, u32 reached, u32 k) {
  const Team team = Team::of_cluster();
  const bool too_few = reached < k;
  const auto for_each_score = [&](auto visit) {
    window.for_each_score(window.own_tiles(team), [&](u32 ordinal, u32 precedence) {
      if ((key_of_ordinal(ordinal, precedence) < guess) == too_few) visit(ordinal, precedence);
    });
  };
  const u32 ordinal = ordinal_of(guess);
  const u32 highest = ordinal_of(infinity());
  return find_threshold(histogram, team, for_each_score,
                        too_few ? Interval{ordinal, ordinal} : Interval{highest, highest - ordinal},
                        {too_few ? k - reached : k, kCandidates - k});
}

}  // namespace detail

/// Leaves at least the k best scores in the lists of the cluster, and returns the size of this
/// block's. `threshold` is a guess. It clears the histogram.
inline u32 list_candidates(Collector::Storage& storage, Histogram& histogram, Slot* slots,
                           const Window& window, Key threshold, u32 k) {
  const Team team = Team::of_cluster();
#pragma unroll 1
  while (true) {
    const u32 size = Collector(window, team).collect(storage, slots, threshold);
    if (threadIdx.x == 0) storage.size = size;
    const u32 sizes = team.by_lane(storage.sizes, storage.size);
    histogram.clear();
    const u32 reached = warp::sum(sizes);
    __syncthreads();
    if (reached >= k && warp::max(sizes) <= kCandidates) return size;
    threshold = detail::corrected(histogram, window, threshold, reached, k);
  }
}

}  // namespace srt::topk
