// A lower bound on a token's probability, from the scan alone. Most drafts are accepted on it, and
// their rows are then neither gathered nor ranked.
#pragma once

#include "sampler/weigher.cuh"

namespace srt::verify {

/// A row that has a cluster leaves the GPU room, and its other nodes are then the slower ones.
inline bool can_estimate(const Request& request, float row_max) {
  return cluster::size() == 1 && request.has_top_p() && !request.has_top_k() &&
         !request.has_min_p && request.top_p_inv_temp == request.draw_inv_temp &&
         is_finite(row_max);
}

/// At most the probability of a token of value x, and the same in every thread.
///
/// The tiles whose maximum is below x rank after it. If they and the token outweigh what top-p
/// leaves out, the token is kept, and what is kept weighs no more than the row.
inline float least_probability(const Request& request, const TileSummary* tiles, float x,
                               float row_max) {
  constexpr float kMargin = 0x1p-10F;  // Sums by tiles and by tokens differ by under 2^-16.
  const sampler::Weigher weigher{request.draw_inv_temp, row_max};
  float all = 0;
  float after = 0;
#pragma unroll 4
  for (u32 i = warp::lane(); i < sampler::kTiles; i += warp::kLanes) {
    const TileSummary tile = tiles[i];
    const float mass = tile.sum * weigher.ratio(tile.max);
    all += mass;
    after += tile.max < x ? mass : 0;
  }
  all = warp::pairwise_sum(all);
  const float own = weigher.fine_ratio(x);
  const bool kept = own + warp::pairwise_sum(after) > all * (1 - request.top_p + kMargin);
  return kept ? __fdividef(own, all * (1 + kMargin)) : 0;
}

}  // namespace srt::verify
