// What the extra stages need to know of a row whose tail has not been cut: its entropy or its
// spread, from sums over each tile. src/cpu/tiles.cpp has the twin.
#pragma once

#include "core/stages.hpp"
#include "sampler/tiles.cuh"

namespace srt::sampler {

constexpr bool kSumsEntropy = needs_sums(Config::kChain, TileSums::entropy);
constexpr bool kSumsSpread = needs_sums(Config::kChain, TileSums::spread);

/// Whether sums of this kind include a tile's TileMoments.
inline bool has_moments(TileSums sums) {
  return (kSumsEntropy && sums == TileSums::entropy) || (kSumsSpread && sums == TileSums::spread);
}

namespace detail {

inline bool is_unmasked(float x) { return x >= -kLargestFloat; }

/// Most tiles have no masked token, and then need no test for each.
template <class Octet>
bool has_masked(const Fragment<Octet>& fragment) {
  bool any = false;
#pragma unroll
  for (const Octet& octet : fragment.packs) any |= !is_unmasked(octet.min_or_nan());
  return __any_sync(warp::kAll, any);
}

template <class Octet>
u32 count_unmasked(const Fragment<Octet>& fragment) {
  u32 count = 0;
#pragma unroll
  for (u32 i = 0; i < fragment.kTokens; ++i) count += is_unmasked(fragment[i]) ? 1 : 0;
  return warp::sum(count);
}

template <bool kHasMasked, class Octet>
TileMoments sum_depths(const Fragment<Octet>& fragment, float max) {
  float depths[kTileOctets] = {};
  float squares[kTileOctets] = {};
#pragma unroll
  for (u32 i = 0; i < fragment.kTokens; ++i) {
    const float depth = max - (!kHasMasked || is_unmasked(fragment[i]) ? fragment[i] : max);
    const u32 octet = i / Octet::kTokens;
    const bool starts = i % Octet::kTokens == 0;
    depths[octet] = starts ? depth : depths[octet] + depth;
    squares[octet] = fused(depth, depth, squares[octet]);
  }
  return {tile_sum(depths), tile_sum(squares), kHasMasked ? count_unmasked(fragment) : kTileTokens};
}

}  // namespace detail

/// As `summarize`, for sums that have moments. The spread leaves the summary with no mass. For a
/// whole warp.
template <class Octet>
TileSummary summarize(const Fragment<Octet>& fragment, Weigher weigher, TileSums sums,
                      TileMoments& result) {
  TileSummary summary{weigher.max, 0};
  TileMoments moments{};
  if (kSumsSpread && (!kSumsEntropy || sums == TileSums::spread)) {
    moments = detail::has_masked(fragment) ? detail::sum_depths<true>(fragment, weigher.max)
                                           : detail::sum_depths<false>(fragment, weigher.max);
  } else {
    if constexpr (Config::kDynatemp)
      moments.count = detail::has_masked(fragment) ? detail::count_unmasked(fragment) : kTileTokens;
    float ratios[kTileOctets];
    float drops[kTileOctets];
#pragma unroll
    for (u32 i = 0; i < kTileOctets; ++i) {
      ratios[i] = octet_sum(fragment.packs[i], weigher);
      drops[i] = octet_drop(fragment.packs[i], weigher);
    }
    summary.sum = tile_sum(ratios);
    moments.first = weigher.in_bits(tile_sum(drops));
  }
  if (warp::lane() == 0) result = moments;
  return summary;
}

/// `tiles` and `moments` are each block's, by slot. For one warp.
inline Totals add_tiles(TileSums sums, const TileSummary* tiles, const TileMoments* moments,
                        Weigher weigher) {
  Totals own{};
  Spread spread;
  constexpr u32 kAtOnce = lesser(divide_up(kTiles, warp::kLanes), 5U);  // Reads in flight.
#pragma unroll 1
  for (u32 first = 0; first < kTiles; first += kAtOnce * warp::kLanes) {
    const auto tile_at = [&](u32 i) { return first + i * warp::kLanes + warp::lane(); };
    TileSummary summaries[kAtOnce];
    TileMoments more[kAtOnce] = {};
#pragma unroll
    for (u32 i = 0; i < kAtOnce; ++i) {
      summaries[i] = of_tile(tiles, min(tile_at(i), kTiles - 1));
      if (has_moments(sums)) more[i] = of_tile(moments, min(tile_at(i), kTiles - 1));
    }
#pragma unroll
    for (u32 i = 0; i < kAtOnce; ++i) {
      if (tile_at(i) >= kTiles) continue;
      own.count += more[i].count;
      if (kSumsSpread && sums == TileSums::spread) {
        spread.add(more[i], summaries[i].max, weigher.max);
      } else {
        own.mass += weigher.mass(summaries[i]);
        if constexpr (kSumsEntropy) own.moment += weigher.moment(summaries[i], more[i].first);
      }
    }
  }
  const u32 count = warp::sum(own.count);
  if (!kSumsSpread || sums != TileSums::spread)
    return {warp::sum(own.mass), warp::sum(own.moment), count, 0};
  const Spread all{warp::pairwise_sum(spread.depths), warp::pairwise_sum(spread.squares)};
  return {0, 0, count, all.deviation(count)};
}

}  // namespace srt::sampler
