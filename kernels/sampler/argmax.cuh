// The first token of the order, which needs no ranking.
#pragma once

#include "sampler/scan.cuh"

namespace srt::sampler {

/// Lives in shared memory. The other blocks read it, and no barrier of the cluster need follow.
class Argmax {
 public:
  void clear() {
    if (clears_words()) first_group_ = ~0U;
  }

  /// The smallest index that holds `row_max`, in the first warp, or with kEveryWarp in all.
  /// For the whole cluster, once after each `clear`.
  template <bool kEveryWarp>
  u32 find(Row row, const GroupMaxima& groups, float row_max) {
    const u32 first = warp::min(groups.first_reaching(row_max));
    if (warp::lane() == 0 && first != ~0U) atomicMin(&first_group_, first);
    cluster::sync();
    if (!kEveryWarp && !Row::kWindowed && warp::index() != 0) return 0;

    const bool present = warp::lane() < cluster::size();
    const u32 start = warp::min(present ? cluster::peer(first_group_, warp::lane()) : ~0U);
    row.cover(start / kTileTokens);
    u32 token = ~0U;
#pragma unroll 2
    for (u32 i = warp::lane(); i < kGroupTokens; i += warp::kLanes) {
      if (row.at(start + i) == row_max) token = min(token, start + i);
    }
    return warp::min(token);
  }

 private:
  u32 first_group_;  ///< The start of this block's first group that holds the maximum.
};

}  // namespace srt::sampler
