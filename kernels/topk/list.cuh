// Making the list of candidates, in a cluster's first block.
#pragma once

#include "topk/collect.cuh"
#include "topk/guess.cuh"

namespace srt::topk {

/// What is known of the candidates in the slots.
struct List {
  u32 size;
  u32 threshold;  ///< No ordinal is below it.
  u32 own_max;    ///< The largest ordinal that this thread wrote.
  bool whole;     ///< It is the whole window, so a slot is an index.

  /// Calls visit(ordinal, precedence) for each of the thread's slots. The list ends in up to three
  /// NaNs, which rank after every real score.
  template <class Visit>
  void for_each_score(const Slots& slots, Visit visit) const {
#pragma unroll 2
    for (u32 slot = threadIdx.x * 4; slot < size; slot += kThreads * 4) {
      const uint4 four = slots.four_from(slot);
      visit(four.x, precedence_of(slot));
      visit(four.y, precedence_of(slot + 1));
      visit(four.z, precedence_of(slot + 2));
      visit(four.w, precedence_of(slot + 3));
    }
  }

  u32 precedence_of(u32 slot) const { return kLastTies && slot < size ? size - 1 - slot : slot; }

  u32 index_in(const Slots& slots, u32 slot, const Window& window) const {
    return whole ? slot : window.index_of(slots.tokens[slot]);
  }
};

inline List list_short_row(Slots& slots, const Window& window) {
  constexpr u32 kEach = kShortRow / kThreads;
  float values[kEach];
#pragma unroll
  for (u32 i = 0; i < kEach; ++i)
    values[i] = window.at(window.token_of(i * kThreads + threadIdx.x));
  u32 highest = 0;
#pragma unroll
  for (u32 i = 0; i < kEach; ++i) {
    const u32 ordinal = ordinal_with_nan_last(values[i]);
    slots.scores[i * kThreads + threadIdx.x] = ordinal;
    highest = greater(highest, ordinal);
  }
  return {window.length(), 0, highest, true};
}

namespace detail {

/// What the cluster has listed.
struct BlockLists {
  Key threshold;
  u32 sizes;    ///< Lane r has the number of candidates in block r, and the other lanes have 0.
  u32 own_max;  ///< The largest ordinal that this thread wrote.
};

/// Each block lists its own candidates, as ordinals, and learns how many the others have.
inline BlockLists list_by_block(Collector::Storage& storage, Slots& slots, Collector& collector,
                                Key threshold) {
  const u32 size = collector.collect(storage, slots, threshold);
  u32 highest = 0;
#pragma unroll 4
  for (u32 slot = threadIdx.x; slot < (size <= kCandidates ? size : 0); slot += kThreads) {
    const u32 word = slots.scores[slot] >> slots.tokens[slot] % kWordElements * 16;
    highest = greater(highest, slots.scores[slot] = ordinal_with_nan_last(unpack(word, 0)));
  }
  if (threadIdx.x == 0) storage.size = size;
  cluster::sync();
  return {threshold, warp::lane() < cluster::size() ? cluster::peer(storage.size, warp::lane()) : 0,
          highest};
}

/// Puts the other blocks' candidates after this one's. An equal team of threads reads each block.
inline List join_lists(Slots& list, const BlockLists& lists) {
  constexpr u32 kAtOnce = 4;
  List joined{warp::sum(lists.sizes), ordinal_of(lists.threshold), lists.own_max, false};
  if (threadIdx.x < -joined.size % 4) list.scores[joined.size + threadIdx.x] = 0;
  const u32 team = kThreads >> cluster::shift();
  const u32 from = warp::uniform(threadIdx.x * cluster::size() / kThreads);
  if (from == 0) return joined;

  const u32 size = __shfl_sync(warp::kAll, lists.sizes, from);
  const u32 offset = warp::sum(warp::lane() < from ? lists.sizes : 0);
  const Slots& source = cluster::peer(list, from);
#pragma unroll 1
  for (u32 first = threadIdx.x & (team - 1); first < size; first += kAtOnce * team) {
    u32 ordinals[kAtOnce];
    u32 tokens[kAtOnce];
#pragma unroll
    for (u32 i = 0; i < kAtOnce; ++i) {
      const u32 slot = lesser(first + i * team, size - 1);
      ordinals[i] = source.scores[slot];
      tokens[i] = source.tokens[slot];
    }
#pragma unroll
    for (u32 i = 0; i < kAtOnce; ++i) {
      joined.own_max = greater(joined.own_max, ordinals[i]);
      if (first + i * team >= size) continue;
      list.scores[offset + first + i * team] = ordinals[i];
      list.tokens[offset + first + i * team] = tokens[i];
    }
  }
  return joined;
}

/// Starts over after `reached` scores reached a guess, with a threshold from histograms of the
/// whole row. Kept out of line so that its registers cause no spills on the usual path.
__noinline__ BlockLists collect_exactly(Collector::Storage& storage, Slots& slots,
                                        ThresholdSearch& search, Window window, Key guess,
                                        u32 reached) {
  const bool too_few = reached < kSelected;
  const auto for_each_score = [&](auto visit) {
    window.for_each_score([&](u32 ordinal, u32 index) {
      if ((key_of_ordinal(ordinal, precedence(index)) < guess) == too_few)
        visit(ordinal, precedence(index));
    });
  };
  const u32 highest = ordinal_of(infinity());
  const Key threshold = search.find<Scope::cluster>(
      for_each_score,
      too_few ? range_below(ordinal_of(guess)) : Interval{highest, highest - ordinal_of(guess)},
      kLastTies ? kLastIndex : window.length() - 1,
      {too_few ? kSelected - reached : kSelected, kCandidates - kSelected});
  Collector collector(window);
  return list_by_block(storage, slots, collector, threshold);
}

}  // namespace detail

/// For every block of the cluster; only the first gets the list.
inline List list_long_row(Collector::Storage& storage, Slots& slots, ThresholdSearch& search,
                          const Window& window) {
  const Subsample sample(window);
  Collector collector(window);
  detail::BlockLists lists =
      detail::list_by_block(storage, slots, collector, sample.threshold(search));
  const u32 reached = warp::sum(lists.sizes);
  if (reached < kSelected || reached > kCandidates)
    lists = detail::collect_exactly(storage, slots, search, window, lists.threshold, reached);
  return cluster::rank() == 0 ? detail::join_lists(slots, lists) : List{};
}

}  // namespace srt::topk
