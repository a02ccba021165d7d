// A row's mass, from a summary of each tile.
#pragma once

#include "sample/row.cuh"
#include "sample/tally.cuh"

namespace srt {

/// The largest value of a stored octet. Stored probabilities are ranked and weighed as they are,
/// since any that is not positive has no weight.
template <Values kValues, class Stored>
float top_of(const Stored& stored) {
  const float top = stored.top();
  return kValues == Values::probs && top <= 0 ? -infinity() : top;
}

inline float warp_top(float lane_top) { return value_of_ordinal(warp::max(ordinal_of(lane_top))); }

// A tile is summed in a pairwise order that is part of the deterministic result; src/cpu has its
// twin. weigher.top is the tile's.

template <class Octet, class AnyWeigher>
float octet_sum(const Octet& octet, AnyWeigher weigher) {
  const auto pair = [&](u32 i) { return weigher.ratio(octet[i]) + weigher.ratio(octet[i + 1]); };
  return (pair(0) + pair(2)) + (pair(4) + pair(6));
}

inline float tile_sum(const float (&octet_sums)[TileShare::kPieces]) {
  return warp::pairwise_sum((octet_sums[0] + octet_sums[1]) + (octet_sums[2] + octet_sums[3]));
}

template <class Octet, class AnyWeigher>
TileSummary summarize(const Share<Octet>& share, AnyWeigher weigher) {
  float sums[TileShare::kPieces];
#pragma unroll
  for (u32 i = 0; i < TileShare::kPieces; ++i) sums[i] = octet_sum(share.pieces[i], weigher);
  return {weigher.top, tile_sum(sums)};
}

/// `masked` is the tile as stored, but for its mask. Where values take more work than that, they do
/// not fit in registers beside it, and each octet is read again, from L1.
inline TileSummary summarize(Row row, u32 tile, const Share<Row::Stored>& masked, Weigher weigher) {
  if constexpr (!Row::kConverted) return summarize(masked, weigher);
  if (kProbs && weigher.rate == rate_of(1))
    return summarize(masked, Weigher{rate_of(1), weigher.top});
  float sums[TileShare::kPieces] = {};
#pragma unroll 1
  for (u32 piece = 0; piece < TileShare::kPieces; ++piece) {
    const u32 first = TileShare::first_token(tile, piece);
    const Row::Octet octet = Row::values(row.load_octet(first), first);
#pragma unroll
    for (u32 i = 1; i < TileShare::kPieces; ++i) sums[i - 1] = sums[i];
    sums[TileShare::kPieces - 1] = octet_sum(octet, weigher);
  }
  return {weigher.top, tile_sum(sums)};
}

/// Summarizes a tile of a row that is not prepared, at a temperature of 1, into `second_tiles`.
template <Values kValues, Dtype kType>
void summarize_second(u32 slot, const Share<Piece<8, kType>>& stored) {
  float top = -infinity();
#pragma unroll
  for (const auto& piece : stored.pieces) top = fmaxf(top, top_of<kValues>(piece));
  const TileSummary summary = summarize(stored, WeigherOf<kValues>{rate_of(1), warp_top(top)});
  if (warp::lane() == 0) shared().second_tiles[slot] = summary;
}

/// The largest top among the lane's share of all the row's tiles.
template <class SummaryOf>
float lane_top_of(SummaryOf summary_of) {
  float top = -infinity();
#pragma unroll 5
  for (u32 tile = warp::lane(); tile < kTiles; tile += warp::kLanes) {
    top = fmaxf(top, summary_of(tile).top);
  }
  return top;
}

/// A barrier must follow.
template <class AnyWeigher>
u64 row_mass(const TileSummary* tiles, AnyWeigher weigher) {
  return block::sum<kTiles>([&](u32 tile) { return weigher.mass(cluster::of_tile(tiles, tile)); });
}

}  // namespace srt
