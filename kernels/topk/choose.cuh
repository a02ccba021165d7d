// Choosing the k best of the scores that a team has at hand.
//
// Each thread has 32 places for scores, so place p of a block is bit p % 32 of thread p / 32.
// Places are in the order of the scores' indices, as blocks are. A Scores type has:
//   for_each_value(visit)  calls visit(value) for the scores that this thread is to count
//   split(bracket)         the Split of the thread's scores
//   at(place)              the Selected of a place of the block
//   best(histogram, team, ordinals, count)
//                          the mask of the scores above `ordinals`, and of the best `count` in them
#pragma once

#include "device/all_pairs.cuh"
#include "topk/masks.cuh"
#include "topk/scale.cuh"
#include "topk/search.cuh"

namespace srt::topk {

constexpr u32 kPlaces = 32;

/// Lives in shared memory. One histogram usually brackets the k-th score. Those above the bracket
/// are *sure*, and the few within it are *finalists*, which are ranked by comparing every pair.
/// Both are counted afresh, so a bad bracket is found out, and `best` takes over.
class Chooser {
 public:
  /// A barrier must follow.
  void clear() {
    if (threadIdx.x == 0) counts_ = {};
    if (threadIdx.x < kWarps) warp_totals_[threadIdx.x] = 0;
  }

  /// Returns which of the k are this block's, and leaves their places in the histogram's scratch.
  /// The team has at least k scores, and the histogram is clear.
  template <class Scores>
  Span choose(Histogram& histogram, Team team, const Scores& scores, Scale scale, u32 k) {
    scores.for_each_value([&](float score) { scale.count(histogram, score); });
    const Bracket bracket = scale.bracket(histogram.find(team, k).index);
    const Split split = scores.split(bracket);
    const u32 first_slot = list_finalists(team, scores, split.within);
    const Counts by_block = publish(team, split.above);
    const Counts all =
        team.is_alone() ? counts_ : Counts{warp::sum(by_block.sure), warp::sum(by_block.finalists)};
    const bool holds_kth = all.sure < k && k <= all.sure + all.finalists;

    u32 chosen = split.above;
    u32 earlier = warp::lane() < team.rank ? by_block.sure : 0;  // Summed over the lanes.
    if (warp::uniform(holds_kth && all.finalists <= kFinalists)) {
      const Key* keys = join_finalists(team, by_block);
      const Key last = find_last(keys, all.finalists, k - all.sure);
      for_each_bit(split.within, first_slot,
                   [&](u32 bit, u32 slot) { chosen |= finalists_[slot] >= last ? 1U << bit : 0; });
      const u32 ahead =
          team.rank == 0 ? 0 : warp::sum(warp::lane() < team.rank ? by_block.finalists : 0);
#pragma unroll 1
      for (u32 i = warp::lane(); i < ahead; i += warp::kLanes) earlier += keys[i] >= last ? 1 : 0;
    } else {
      team.sync();  // Every thread has read the counts.
      clear();
      chosen = scores.best(histogram, team, holds_kth ? ordinals_in(bracket) : Interval::all(),
                           holds_kth ? k - all.sure : k);
      const u32 count = publish(team, chosen).sure;
      earlier = warp::lane() < team.rank ? count : 0;
    }

    const block::Sums<u32> sums = block::scan(__popc(chosen), warp_totals_);
    list_bits(chosen, threadIdx.x * kPlaces, histogram.scratch() + sums.before);
    const u32 start = team.rank == 0 ? 0 : warp::sum(earlier);
    __syncthreads();
    return {start, sums.total};
  }

 private:
  static constexpr u32 kFinalists = 128;

  struct alignas(8) Counts {
    u32 sure;
    u32 finalists;  ///< With those that did not fit.
  };

  static Interval ordinals_in(Bracket bracket) {
    const u32 high = isnan(bracket.high) ? ordinal_of(infinity()) : ordinal_of(bracket.high) - 1;
    return {high, high - ordinal_of(bracket.low)};
  }

  /// Returns the slot of the thread's first. Their keys hold their places in the team.
  template <class Scores>
  u32 list_finalists(Team team, const Scores& scores, u32 mask) {
    if (mask == 0) return 0;
    const u32 first = atomicAdd(&counts_.finalists, __popc(mask));
    if (first + __popc(mask) > kFinalists) return 0;
    for_each_bit(mask, first, [&](u32 bit, u32 slot) {
      const u32 place = threadIdx.x * kPlaces + bit;
      finalists_[slot] = key_of(unpack(scores.at(place).bits, 0),
                                precedence(team.rank * kThreads * kPlaces + place));
    });
    return first;
  }

  /// Lane r gets the counts of block r.
  Counts publish(Team team, u32 sure) {
    atomicAdd(&counts_.sure, __popc(sure));
    return team.by_lane(all_counts_, counts_);
  }

  /// They are in the order of their blocks. Warp r copies those of block r.
  const Key* join_finalists(Team team, Counts by_block) {
    if (team.is_alone()) return finalists_;
    const u32 from = warp::index();
    const u32 count = __shfl_sync(warp::kAll, by_block.finalists, from);
    const u32 first = warp::sum(warp::lane() < from ? by_block.finalists : 0);
#pragma unroll 1
    for (u32 i = warp::lane(); i < count; i += warp::kLanes)
      joined_[first + i] = team.peer(finalists_[i], from);
    __syncthreads();
    return joined_;
  }

  /// The key that has this rank, counted from 1. Four threads share the comparisons of each.
  Key find_last(const Key* keys, u32 count, u32 rank) {
#pragma unroll 1
    for (u32 first = warp::index() * (warp::kLanes / 4); first < count; first += blockDim.x / 4) {
      const u32 slot = first + warp::lane() / 4;
      const Key key = keys[min(slot, count - 1)];
      u32 reaching = 0;
#pragma unroll 4
      for (u32 i = warp::lane() % 4; i < count; i += 4) reaching += keys[i] >= key ? 1 : 0;
      if (all_pairs::sum_of_four(reaching) == rank && slot < count && warp::lane() % 4 == 0)
        last_ = key;
    }
    __syncthreads();
    return last_;
  }

  Counts counts_;
  cluster::Twins<Counts> all_counts_;
  Key last_;
  Key finalists_[kFinalists];
  Key joined_[kFinalists];
  u32 warp_totals_[kWarps];  ///< Zero for the warps that a small block lacks.
};

}  // namespace srt::topk
