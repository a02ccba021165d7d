// A floor under a token's probability, from the scan alone. Most drafts are accepted on it, and
// their rows are then neither gathered nor ranked.
#pragma once

#include "sample/scan.cuh"

namespace srt {

/// A row that has a cluster leaves the GPU room, and its other nodes are then the slower ones.
inline bool can_estimate(float top) {
  const Request& request = shared().request;
  return cluster::size() == 1 && request.has_top_p() && !request.has_top_k() &&
         !request.has_min_p && request.nucleus_rate == request.draw_rate && is_finite(top);
}

/// At most the probability of a token of value x, and the same in every thread.
///
/// The tiles whose top is below x rank after it. If they and the token outweigh what top-p leaves
/// out, the token is kept, and what is kept weighs no more than the row.
inline float least_probability(float x, float top) {
  constexpr float kMargin = 0x1p-10F;  // Sums by tiles and by tokens differ by under 2^-16.
  const Weigher weigher{shared().request.draw_rate, top};
  float all = 0;
  float after = 0;
#pragma unroll 4
  for (u32 i = warp::lane(); i < kTiles; i += warp::kLanes) {
    const TileSummary tile = shared().tiles[i];
    const float mass = tile.sum * weigher.ratio(tile.top);
    all += mass;
    after += tile.top < x ? mass : 0;
  }
  all = warp::pairwise_sum(all);
  const float own = weigher.fine_ratio(x);
  const bool kept = own + warp::pairwise_sum(after) > all * (1 - shared().request.top_p + kMargin);
  return kept ? __fdividef(own, all * (1 + kMargin)) : 0;
}

}  // namespace srt
