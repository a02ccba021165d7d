// The sums of the row that raw or scaled logprobs describe, which are taken during the scan.
#pragma once

#include "core/report_params.hpp"
#include "sampler/tiles.cuh"

namespace srt::report {

using namespace sampler;

constexpr Logprobs kMode = Config::kLogprobs;
constexpr bool kUncut = is_uncut(kMode);

/// Whether the row that they describe is summed as it is stored, while the scan has it in
/// registers. Otherwise each tile is read again, from L1.
constexpr bool kSumsStored =
    kMode == Logprobs::raw || (kMode == Logprobs::scaled && !Row::kPrepared && !kProbs);

/// Each block's, by slot. For processed logprobs it has only the tiles' maxima.
struct RowSums {
  const TileSummary* tiles;
  const float* moments;
  float temperature;
};

/// The distribution that the logprobs describe. Every thread of the cluster has it.
struct Description {
  Distribution<Weigher> distribution;
  float max;
  float entropy;
};

/// Lives in shared memory. Its functions are for a whole warp.
class DescribedTiles {
 public:
  TileSummary* tiles() { return tiles_; }
  const float* moments() const { return moments_; }

  /// `result` is by slot too.
  template <class Stored>
  void add_stored(u32 slot, const Fragment<Stored>& stored, InverseTemperature inv_temp,
                  TileSummary* result) {
    const Weigher weigher{inv_temp, stored_max<Config::kInput>(stored)};
    Sums sums;
#pragma unroll
    for (const Stored& octet : stored.packs) sums.add(octet, weigher);
    store(slot, sums, weigher, result);
  }

  /// weigher.max is the tile's.
  void add_prepared(u32 slot, Row row, u32 tile, Weigher weigher) {
    Sums sums;
    row.for_each_octet_of(tile, [&](u32, const Row::Octet& octet) { sums.add(octet, weigher); });
    store(slot, sums, weigher, tiles_);
  }

 private:
  /// Those of a lane's octets. Their order is part of the deterministic result, as a tile's is.
  struct Sums {
    template <class Octet>
    void add(const Octet& octet, Weigher weigher) {
#pragma unroll
      for (u32 i = 1; i < kTileOctets; ++i) {
        ratios[i - 1] = ratios[i];
        drops[i - 1] = drops[i];
      }
      ratios[kTileOctets - 1] = octet_sum(octet, weigher);
      drops[kTileOctets - 1] = Config::kEntropy ? octet_drop(octet, weigher) : 0;
    }

    float ratios[kTileOctets] = {};
    float drops[kTileOctets] = {};
  };

  void store(u32 slot, const Sums& sums, Weigher weigher, TileSummary* result) {
    const TileSummary summary{weigher.max, tile_sum(sums.ratios)};
    const float moment = Config::kEntropy ? weigher.in_bits(tile_sum(sums.drops)) : 0;
    if (warp::lane() != 0) return;
    result[slot] = summary;
    if constexpr (Config::kEntropy) moments_[slot] = moment;
  }

  TileSummary tiles_[kUncut ? kTiles : 1];
  float moments_[kUncut && Config::kEntropy ? kTiles : 1];
};

}  // namespace srt::report
