// What needs no ranking: the first token, and a draw with every filter off.
#pragma once

#include "sample/scan.cuh"

namespace srt {

/// The smallest index that holds `top`, in the first warp at least. Needs `first_match` set to all
/// ones.
inline u32 first_token(Row row, float top) {
  const u32 holders = groups_reaching(top);
  const u32 first = warp::min(holders == 0 ? ~0U : group_start(own_group(__ffs(holders) - 1)));
  if (warp::lane() == 0 && first != ~0U) atomicMin(&shared().first_match, first);
  cluster::sync();
  if (!kKeepsCut && !kEdits && warp::index() != 0) return 0;

  const bool present = warp::lane() < cluster::size();
  const u32 start = warp::min(present ? cluster::peer(shared().first_match, warp::lane()) : ~0U);
  row.cover(start / kTileTokens);
  u32 token = ~0U;
#pragma unroll 2
  for (u32 i = warp::lane(); i < kGroupTokens; i += warp::kLanes) {
    if (row.at(start + i) == top) token = min(token, start + i);
  }
  return warp::min(token);
}

/// Draws a tile by its mass, then a token of that tile by its weight.
inline u32 draw_unfiltered(Row row, Weigher weigher, Bits128 random) {
  const u32 tile =
      block::pick<kTiles>([&](u32 i) { return weigher.mass(cluster::of_tile(shared().tiles, i)); },
                          [&](u64 mass) { return point_in(mass, random.low); })
          .item;
  const Weigher within{weigher.rate, cluster::of_tile(shared().tiles, tile).top};
  const u32 start = tile * kTileTokens;
  row.cover(tile);
  return start + block::pick<kTileTokens>([&](u32 i) { return within.weight(row.at(start + i)); },
                                          [&](u64 mass) { return point_in(mass, random.high); })
                     .item;
}

}  // namespace srt
