// Making the list of candidates, in a cluster's first block.
#pragma once

#include "topk/collect.cuh"
#include "topk/guess.cuh"

namespace srt {

struct List {
  u32 size;
  u32 floor;    ///< No ordinal is below it.
  u32 own_top;  ///< The largest ordinal that this thread wrote.
  bool whole;   ///< It is the whole window, so a slot is an index.

  /// Calls visit(ordinal, precedence) for each of the thread's slots. The list ends in up to three
  /// NaNs, which rank after every real score.
  template <class Visit>
  void for_each_score(Visit visit) const {
#pragma unroll 2
    for (u32 slot = threadIdx.x * 4; slot < size; slot += kThreads * 4) {
      const uint4 four = four_from(slot);
      visit(four.x, precedence_of(slot));
      visit(four.y, precedence_of(slot + 1));
      visit(four.z, precedence_of(slot + 2));
      visit(four.w, precedence_of(slot + 3));
    }
  }

  u32 precedence_of(u32 slot) const {
    return Config::kLastTies && slot < size ? size - 1 - slot : slot;
  }

  static uint4 four_from(u32 slot) {
    return *reinterpret_cast<const uint4*>(shared().list.scores + slot);
  }

  u32 index_in(u32 slot, const Window& window) const {
    return whole ? slot : window.index_of(shared().list.tokens[slot]);
  }
};

inline List list_short_row(const Window& window) {
  constexpr u32 kEach = kShortRow / kThreads;
  float values[kEach];
#pragma unroll
  for (u32 i = 0; i < kEach; ++i)
    values[i] = window.at(window.token_of(i * kThreads + threadIdx.x));
  u32 top = 0;
#pragma unroll
  for (u32 i = 0; i < kEach; ++i) {
    const u32 ordinal = ordinal_with_nan_last(values[i]);
    shared().list.scores[i * kThreads + threadIdx.x] = ordinal;
    top = greater(top, ordinal);
  }
  return {window.length(), 0, top, true};
}

namespace detail {

/// What the cluster has listed.
struct Harvest {
  Key floor;
  u32 sizes;    ///< Lane r has the number of candidates in block r, and the other lanes have 0.
  u32 own_top;  ///< The largest ordinal that this thread wrote.
};

/// Each block lists its own candidates, as ordinals, and learns how many the others have.
inline Harvest harvest(Collector& collector, Key floor) {
  Storage& s = shared();
  const u32 size = collector.collect(floor);
  u32 top = 0;
#pragma unroll 4
  for (u32 slot = threadIdx.x; slot < (size <= kCandidates ? size : 0); slot += kThreads) {
    const u32 word = s.list.scores[slot] >> s.list.tokens[slot] % kWordElements * 16;
    top = greater(top, s.list.scores[slot] = ordinal_with_nan_last(unpack(word, 0)));
  }
  if (threadIdx.x == 0) s.listed = size;
  cluster::sync();
  return {floor, warp::lane() < cluster::size() ? cluster::peer(s.listed, warp::lane()) : 0, top};
}

/// Puts the other blocks' candidates after this one's. An equal team of threads reads each block.
inline List join_lists(const Harvest& harvest) {
  constexpr u32 kAtOnce = 4;
  Slots& list = shared().list;
  List joined{warp::sum(harvest.sizes), ordinal_of(harvest.floor), harvest.own_top, false};
  if (threadIdx.x < -joined.size % 4) list.scores[joined.size + threadIdx.x] = 0;
  const u32 team = kThreads >> cluster::shift();
  const u32 from = warp::uniform(threadIdx.x * cluster::size() / kThreads);
  if (from == 0) return joined;

  const u32 size = __shfl_sync(warp::kAll, harvest.sizes, from);
  const u32 offset = warp::sum(warp::lane() < from ? harvest.sizes : 0);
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
      joined.own_top = greater(joined.own_top, ordinals[i]);
      if (first + i * team >= size) continue;
      list.scores[offset + first + i * team] = ordinals[i];
      list.tokens[offset + first + i * team] = tokens[i];
    }
  }
  return joined;
}

/// Starts over after `reached` scores reached a guess, with a floor from histograms of the whole
/// row. Kept out of line so that its registers cause no spills on the usual path.
__noinline__ Harvest collect_exactly(Window window, Key guess, u32 reached) {
  const bool too_few = reached < kSelected;
  const auto for_each_score = [&](auto visit) {
    window.for_each_score([&](u32 ordinal, u32 index) {
      if ((key_of_ordinal(ordinal, precedence(index)) < guess) == too_few)
        visit(ordinal, precedence(index));
    });
  };
  const u32 top = ordinal_of(infinity());
  const Key floor = find_floor<Scope::cluster>(
      for_each_score,
      too_few ? range_below(ordinal_of(guess)) : Range{top, top - ordinal_of(guess)},
      Config::kLastTies ? kLastIndex : window.length() - 1,
      {too_few ? kSelected - reached : kSelected, kCandidates - kSelected});
  Collector collector(window);
  return harvest(collector, floor);
}

}  // namespace detail

/// For every block of the cluster; only the first gets the list.
inline List list_long_row(const Window& window) {
  const Sample sample(window);
  Collector collector(window);
  detail::Harvest harvest = detail::harvest(collector, sample.floor());
  const u32 reached = warp::sum(harvest.sizes);
  if (reached < kSelected || reached > kCandidates)
    harvest = detail::collect_exactly(window, harvest.floor, reached);
  return cluster::rank() == 0 ? detail::join_lists(harvest) : List{};
}

}  // namespace srt
