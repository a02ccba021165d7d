// The sampler's shared memory: where each of its phases lives, and which take turns in one place.
#pragma once

#include "sampler/argmax.cuh"
#include "sampler/long_ranking.cuh"
#include "sampler/proposals.cuh"
#include "sampler/short_ranking.cuh"
#include "sampler/threshold.cuh"

namespace srt::sampler {

/// What lasts as long as the row: its results, and what other blocks may still be reading.
/// A kernel puts it first, for the sake of `preparer`.
struct RowStorage {
  Preparer preparer;
  Request request;
  Filters filters;  ///< They would take nine registers.
  Proposals proposals;
  ClassMaxima classes;
  TileSummary tiles[kTiles];  ///< By slot.
  union {
    Candidates candidates;
    TieCounts ties;
  };
  Argmax argmax;
  BlockSums sums;
  Kept kept;
  u32 listed;  ///< How many candidates there are, if they include every kept token; or else 0.
  u32 token;
  float leading;  ///< The first Wanted::leading tokens almost surely reach this.

  /// The summaries of the tiles, or null if the request has not needed them.
  const TileSummary* summed_tiles() const { return request.needs_row_mass ? tiles : nullptr; }
};

/// What is free for other uses once Sampler::choose has returned.
struct ScratchStorage {
  union {
    GroupMaxima groups;               ///< Until a row turns out to need more than its head.
    RowRanking::Storage row_ranking;  ///< From then on.
  };
  union {
    struct {
      ThresholdSearch threshold;
      ShortRanking::Storage short_ranking;
    } head;
    ListHistogram list_histogram;  ///< Its first use comes after a barrier of the cluster.
  };
  LastBin last_bin;
};

}  // namespace srt::sampler
