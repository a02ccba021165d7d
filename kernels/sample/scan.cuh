// The one read of the row. It leaves the maximum of every group and class, and, if asked, the
// summary of every tile.
#pragma once

#include "sample/row.cuh"
#include "sample/tally.cuh"

namespace srt {

struct Scan {
  float top;  ///< The row's largest value that is not NaN, or -inf.
  /// This thread's maximum at each quarter of its tiles: classes 16 or more times finer.
  float fine_class_top[TileShare::kPieces];
};

/// Four of the row's class maxima, so that a warp holds them all.
inline uint4 own_class_tops() {
  return reinterpret_cast<const uint4*>(shared().class_top)[warp::lane()];
}

namespace detail {

/// The pairwise sum whose order is part of the deterministic result; src/cpu has its twin.
inline TileSummary summarize(const TileShare& share, float lane_top, Rate rate) {
  const Weigher weigher{rate, value_of_ordinal(warp::max(ordinal_of(lane_top)))};
  float sums[TileShare::kPieces];
#pragma unroll
  for (u32 i = 0; i < TileShare::kPieces; ++i) {
    const auto pair = [&](u32 j) {
      return weigher.ratio(share.pieces[i][j]) + weigher.ratio(share.pieces[i][j + 1]);
    };
    sums[i] = (pair(0) + pair(2)) + (pair(4) + pair(6));
  }
  float sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
#pragma unroll
  for (u32 distance = 1; distance < warp::kLanes; distance *= 2) {
    sum += __shfl_xor_sync(warp::kAll, sum, distance);
  }
  return {weigher.top, sum};
}

/// Reduces `top` over the lanes that share a group, and stores it for the group of that octet.
inline void store_group_top(u32 slot, u32 octet, float top) {
  constexpr u32 kGroupLanes = lesser(kGroupTokens / Octet::kTokens, warp::kLanes);
#pragma unroll
  for (u32 distance = 1; distance < kGroupLanes; distance *= 2) {
    top = fmaxf(top, __shfl_xor_sync(warp::kAll, top, distance));
  }
  if (warp::lane() % kGroupLanes == 0) {
    shared().groups.top[slot * kTileGroups + octet * (warp::kLanes / kGroupLanes) +
                        warp::lane() / kGroupLanes] = top;
  }
}

/// Adds the other blocks' class maxima and NaN flags to this block's, and returns the row's top.
inline float merge_classes() {
  if (cluster::size() > 1) {
    constexpr u32 kReaders = kThreads / kClasses;
    const u32 own_class = threadIdx.x % kClasses;
    u32 top = 0;
    u32 saw_nan = 0;
#pragma unroll
    for (u32 i = 0; i < kMaxBlocksPerRow; i += kReaders) {
      // With few blocks some are read twice, which costs less than a branch between the reads.
      const u32 from = (i + threadIdx.x / kClasses) & (cluster::size() - 1);
      top = max(top, cluster::peer(shared().own_class_top[own_class], from));
      saw_nan |= cluster::peer(shared().own_saw_nan, from);
    }
    atomicMax(&shared().class_top[own_class], top);
    if (saw_nan != 0) atomicOr(&shared().saw_nan, 1U);
    __syncthreads();
  }
  const uint4 four = own_class_tops();
  return value_of_ordinal(warp::max(max(max(four.x, four.y), max(four.z, four.w))));
}

}  // namespace detail

/// Needs the class maxima and the NaN flags cleared.
inline Scan scan_row(Row row, bool summarize_tiles, Rate rate) {
  Scan scan{0, {-infinity(), -infinity(), -infinity(), -infinity()}};
  u32 nan_trap = 0;
  row.for_each_tile([&](u32 slot, const TileShare& share) {
    float lane_top = -infinity();
#pragma unroll
    for (u32 i = 0; i < TileShare::kPieces; ++i) {
      const float top = share.pieces[i].top();
      scan.fine_class_top[i] = fmaxf(scan.fine_class_top[i], top);
      lane_top = fmaxf(lane_top, top);
      if constexpr (kGroupTokens < kTileTokens) detail::store_group_top(slot, i, top);
#pragma unroll
      for (const u32 word : share.pieces[i].words) {
        nan_trap = ptx::packed_min_or_nan<kDtype>(nan_trap, word);
      }
    }
    if constexpr (kGroupTokens == kTileTokens) detail::store_group_top(slot, 0, lane_top);
    if (summarize_tiles) {
      const TileSummary summary = detail::summarize(share, lane_top, rate);
      if (warp::lane() == 0) shared().tiles[slot] = summary;
    }
  });

  const float* fine = scan.fine_class_top;
  const float own_top = fmaxf(fmaxf(fine[0], fine[1]), fmaxf(fine[2], fine[3]));
  u32* classes = cluster::size() == 1 ? shared().class_top : shared().own_class_top;
  atomicMax(&classes[threadIdx.x % kClasses], ordinal_of(own_top));
  if (isnan(unpack(nan_trap, 0)) || isnan(unpack(nan_trap, kWordElements - 1))) {
    atomicOr(cluster::size() == 1 ? &shared().saw_nan : &shared().own_saw_nan, 1U);
  }
  cluster::sync();
  scan.top = detail::merge_classes();
  return scan;
}

/// The index of the first token of this block's group, which may lie past the vocabulary.
inline u32 group_start(u32 group) {
  return cluster::tile_in(group / kTileGroups) * kTileTokens + group % kTileGroups * kGroupTokens;
}

/// How many groups this block has scanned.
inline u32 own_groups() {
  constexpr u32 kFullRuns = kTiles / kRunTiles;
  const u32 last_owner = kFullRuns & (cluster::size() - 1);
  const u32 runs = (kFullRuns >> cluster::shift()) + (cluster::rank() < last_owner ? 1 : 0);
  return (runs * kRunTiles + (cluster::rank() == last_owner ? kTiles % kRunTiles : 0)) *
         kTileGroups;
}

/// The block's groups are dealt out to its threads four at a time; this is a thread's i-th.
inline u32 own_group(u32 i) { return (i / 4 * kThreads + threadIdx.x) * 4 + i % 4; }

/// Bit i is set if own_group(i) has a token at or above `floor`.
inline u32 groups_reaching(float floor) {
  const u32 groups = own_groups();
  u32 reaching = 0;
#pragma unroll
  for (u32 i = 0; i < divide_up(kGroups, 4 * kThreads) * 4; i += 4) {
    if (own_group(i) >= groups) continue;
    const float4 four = *reinterpret_cast<const float4*>(&shared().groups.top[own_group(i)]);
    const u32 bits = (four.x >= floor) | (four.y >= floor) << 1 | (four.z >= floor) << 2 |
                     (four.w >= floor) << 3;
    reaching |= (kTileGroups >= 4 ? bits : bits & ((1U << min(groups - own_group(i), 4U)) - 1))
                << i;
  }
  return reaching;
}

}  // namespace srt
