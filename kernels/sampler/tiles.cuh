// A row's mass, from a summary of each tile.
#pragma once

#include "sampler/row.cuh"
#include "sampler/tally.cuh"
#include "sampler/weigher.cuh"

namespace srt::sampler {

inline float warp_max(float own) { return value_of_ordinal(warp::max(ordinal_of(own))); }

// A tile is summed in a pairwise order that is part of the deterministic result; src/cpu has its
// twin. weigher.max is the tile's.

template <class Octet, class AnyWeigher>
float octet_sum(const Octet& octet, AnyWeigher weigher) {
  const auto pair = [&](u32 i) { return weigher.ratio(octet[i]) + weigher.ratio(octet[i + 1]); };
  return (pair(0) + pair(2)) + (pair(4) + pair(6));
}

/// The sum of each token's ratio times its drop, from the first token to the last.
template <class Octet>
float octet_drop(const Octet& octet, Weigher weigher) {
  float sum = 0;
#pragma unroll
  for (u32 i = 0; i < Octet::kTokens; ++i)
    sum = fused(weigher.ratio(octet[i]), weigher.drop(octet[i]), sum);
  return sum;
}

inline float tile_sum(const float (&octet_sums)[kTileOctets]) {
  return warp::pairwise_sum((octet_sums[0] + octet_sums[1]) + (octet_sums[2] + octet_sums[3]));
}

template <class Octet, class AnyWeigher>
TileSummary summarize(const Fragment<Octet>& fragment, AnyWeigher weigher) {
  float sums[kTileOctets];
#pragma unroll
  for (u32 i = 0; i < kTileOctets; ++i) sums[i] = octet_sum(fragment.packs[i], weigher);
  return {weigher.max, tile_sum(sums)};
}

/// `masked` is a tile with no edits, as ScannedTile::maxima left it. Where its values take more
/// work, they do not fit in registers beside it, and each octet is read again, from L1.
inline TileSummary summarize(Row row, u32 tile, const Fragment<Row::Stored>& masked,
                             Weigher weigher) {
  if (!kProbs) return summarize(masked, weigher);
  if (weigher.inv_temp == InverseTemperature::of(1))
    return summarize(masked, Weigher{InverseTemperature::of(1), weigher.max});
  float sums[kTileOctets] = {};
#pragma unroll 1
  for (u32 octet = 0; octet < kTileOctets; ++octet) {
    const u32 first = masked.first_token(tile, octet);
    const Row::Octet values = row.values(row.load_octet(first), first);
#pragma unroll
    for (u32 i = 1; i < kTileOctets; ++i) sums[i - 1] = sums[i];
    sums[kTileOctets - 1] = octet_sum(values, weigher);
  }
  return {weigher.max, tile_sum(sums)};
}

/// The largest value of a tile that is not prepared. For a whole warp.
template <Values kValues, class Stored>
float stored_max(const Fragment<Stored>& stored) {
  float largest = -infinity();
#pragma unroll
  for (const Stored& octet : stored.packs) largest = fmaxf(largest, max_of<kValues>(octet));
  return warp_max(largest);
}

/// The largest maximum among every 32nd tile of the row, from the lane's own on.
template <class SummaryOf>
float lane_max_of(SummaryOf summary_of) {
  float largest = -infinity();
#pragma unroll 5
  for (u32 tile = warp::lane(); tile < kTiles; tile += warp::kLanes)
    largest = fmaxf(largest, summary_of(tile).max);
  return largest;
}

/// `tiles` are each block's, by slot.
template <class AnyWeigher>
u64 row_mass(BlockSums& sums, const TileSummary* tiles, AnyWeigher weigher) {
  return sums.sum<kTiles>([&](u32 tile) { return weigher.mass(of_tile(tiles, tile)); });
}

}  // namespace srt::sampler
