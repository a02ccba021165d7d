// For a bin with more tokens than the list holds, most of which may be equal.
#pragma once

#include "sampler/gather.cuh"
#include "sampler/ranking.cuh"

namespace srt::sampler {

/// Lives in shared memory, where the candidates may have been. For the whole cluster.
class TieCounts {
 public:
  /// Counts the tokens of `range` in each tile, and returns the smallest range that holds them.
  ValueRange count(Row row, ValueRange range) {
    cluster::sync();  // No block still reads what this memory held.
    if (threadIdx.x == 0) {
      lowest_ = ~0U;
      highest_ = 0;
    }
#pragma unroll 1
    for (u32 slot = threadIdx.x; slot < kTiles; slot += kThreads) by_slot_[slot] = 0;
    __syncthreads();
    ValueRange seen{infinity(), -infinity()};
    row.for_each_octet(Direction::forwards, [&](u32 first, const Row::Octet& octet) {
      u32 own = 0;
#pragma unroll
      for (u32 i = 0; i < Octet::kTokens; ++i) {
        if (!range.holds(octet[i])) continue;
        seen = {fminf(seen.low, octet[i]), fmaxf(seen.high, octet[i])};
        ++own;
      }
      own = warp::sum(own);
      if (warp::lane() == 0) atomicAdd(&by_slot_[slot_of(first / kTileTokens)], own);
    });
    const u32 low = warp::min(ordinal_of(seen.low));
    const u32 high = warp::max(ordinal_of(seen.high));
    if (warp::lane() == 0) {
      atomicMin(&lowest_, low);
      atomicMax(&highest_, high);
    }
    cluster::sync();
    const u32 from = warp::lane() & (cluster::size() - 1);
    return {value_of_ordinal(warp::min(cluster::peer(lowest_, from))),
            value_of_ordinal(warp::max(cluster::peer(highest_, from)))};
  }

  /// Answers among the tokens that were counted, if they all hold `value`.
  template <class AnyWeigher>
  Prefix prefix(Row row, float value, AnyWeigher weigher, Limit limit) {
    // A division is a call, after which ptxas may no longer know that the lanes agree.
    const auto agreed = [](u64 x) { return kStaged ? warp::uniform(x) : x; };
    const u64 weight = agreed(weigher.weight(value));
    const u64 by_mass = agreed(weight == 0 ? kAnyMass : (limit.mass - 1) / weight + 1);
    const u64 taken = lesser<u64>(limit.count, by_mass);
    const Pick tile =
        sums_.pick<kTiles>([&](u32 i) { return of_tile(by_slot_, i); }, [&](u64) { return taken; });
    const u32 start = tile.item * kTileTokens;
    row.cover(tile.item);
    const Pick token =
        sums_.pick<kTileTokens>([&](u32 i) { return row.at(start + i) == value ? 1U : 0U; },
                                [&](u64) { return tile.offset; });
    return {End::reached, static_cast<u32>(taken), taken * weight,
            key_of(value, start + token.item)};
  }

 private:
  u32 by_slot_[kTiles];
  u32 lowest_;  ///< An ordinal, as is the next.
  u32 highest_;
  BlockSums sums_;
};

}  // namespace srt::sampler
