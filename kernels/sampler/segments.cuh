// Where the parts of a sharded row lie.
#pragma once

#include "core/shards.hpp"
#include "sampler/shape.cuh"

namespace srt::sampler {

/// Lives at the end of a kernel's declared shared memory, so that a row needs no pointer to it.
class Segments {
 public:
  static Segments& get() {
    return *reinterpret_cast<Segments*>(&ptx::dynamic_shared<char>() + kShape.declared_bytes() -
                                        kShape.segment_bytes());
  }

  /// For the whole block. It ends with a barrier.
  void locate(const DistributionParams& params, const ShardParams& shards, u32 row) {
    if (threadIdx.x < shards.ranks)
      of_rank_[threadIdx.x] = shards.segment(params, row, threadIdx.x, size_of(Config::kDtype));
    if (clears_words()) present_ = shards.present();
#pragma unroll 1
    for (u32 tile = kThreads - 1 - threadIdx.x; tile < kTiles; tile += kThreads) {
      u32 rank = 0;
#pragma unroll 4
      for (u32 i = 1; i < shards.ranks; ++i) rank += shards.starts[i] <= tile * kTileTokens ? 1 : 0;
      first_in_tile_[tile] = rank;
    }
    __syncthreads();
  }

  /// That of a token of the vocabulary.
  Segment holding(u32 token) const {
    const Segment* segment = &of_rank_[first_in_tile_[token / kTileTokens]];
#pragma unroll 1
    while (token >= segment->end) ++segment;
    return *segment;
  }

  /// The tokens that this rank can read.
  Span present() const { return present_; }

 private:
  Segment of_rank_[kMaxRanks];
  Span present_;
  u8 first_in_tile_[kTiles];
};
static_assert(!Config::kSharded || sizeof(Segments) <= kShape.segment_bytes());

}  // namespace srt::sampler
