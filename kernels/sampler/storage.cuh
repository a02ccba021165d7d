// The sampler's shared memory: where each of its phases lives, and which take turns in one place.
#pragma once

#include "core/staged_cut.hpp"
#include "sampler/argmax.cuh"
#include "sampler/long_ranking.cuh"
#include "sampler/proposals.cuh"
#include "sampler/short_ranking.cuh"
#include "sampler/threshold.cuh"

namespace srt::sampler {

/// What the first warp asks of the whole cluster, while it cuts a row by its stages.
struct Job {
  enum class Kind : u32 { done, gather, rank, rank_list, sum_tiles };

  Kind kind;
  Limit limit;
  Measure measure;
  u64 row_mass;  ///< For `gather`, if the limit has a mass.
  Key first;     ///< For `sum_tiles`, as is the next.
  TileSums sums;
  bool resumes;  ///< It gathers again, from the limit's threshold; or the tiles lack only `first`.
};

struct Gathered {
  u32 size;
  Thresholds thresholds;
  bool is_short;  ///< The candidates are then sorted.
};

/// Lives after a kernel's own Storage, if the kernel has stages.
struct StagedStorage {
  Stages stages;
  Survivors survivors;  ///< A row that is not staged has only its first three members.
  Row row;
  float row_max;
  u32 scratch_offset;  ///< From the start of shared memory.
  Job job;
  Prefix answer;
  double deviation;  ///< Of the whole row, if top-n-sigma comes before a top-k.
  Gathered gathered;
  LongRanking<Measure>::Memory ranking;
  TileMoments moments[kSumsEntropy || kSumsSpread ? kTiles : 1];  ///< By slot.
};

static_assert(!kStaged || sizeof(StagedStorage) <= kShape.staged_bytes());

inline StagedStorage& staged() {
  return *reinterpret_cast<StagedStorage*>(&ptx::dynamic_shared<char>() + kShape.storage_bytes() +
                                           kShape.history_bytes());
}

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

  // The rest are for after the cut.

  /// No kept token is ahead of it.
  Key first_key(float row_max) const {
    return kDropsHead ? staged().survivors.first : key_of(row_max, 0);
  }

  float temperature() const {
    return kStaged ? staged().survivors.temperature : request.temperature;
  }

  bool keeps(Key key) const { return key >= kept.last && (!kDropsHead || key <= first_key(0)); }

  Weigher weigher(float row_max) const {
    return {InverseTemperature::of(temperature()),
            kDropsHead ? value_of(first_key(row_max)) : row_max};
  }

  /// The row without the tokens that the chain dropped from its head.
  Row rest_of(Row row) const {
    return kDropsHead && staged().survivors.dropped != 0 ? row.from(first_key(0)) : row;
  }
};

/// What is free for other uses once Sampler::choose has returned.
struct ScratchStorage {
  union {
    GroupMaxima groups;  ///< Until a row turns out to need more than its head.
    RowBins row_bins;    ///< From then on.
  };
  union {
    struct {
      ThresholdSearch threshold;
      ShortList short_list;
    } head;
    ListHistogram list_histogram;  ///< Its first use comes after a barrier of the cluster.
  };
  LastBin last_bin;
};

/// Gathers from `thresholds.gather`. If the list overflows and those were just `searched` for, it
/// raises that once. Returns the number of candidates, or any number above kCandidates. For the
/// whole cluster.
template <class Meanwhile>
u32 gather_head(RowStorage& s, ScratchStorage& scratch, Row row, Thresholds& thresholds,
                Meanwhile meanwhile, bool searched = true) {
  if (warp::uniform(thresholds.overflows)) {
    __syncthreads();
    return kAnyCount;
  }
  const ThresholdSearch& search = scratch.head.threshold;
#pragma unroll 1
  while (true) {
    const u32 size = s.candidates.gather_head(row, scratch.groups, thresholds.gather, meanwhile);
    if (!kGathersAgain || !searched || size <= kCandidates ||
        !(search.higher() > thresholds.gather))
      return size;
    thresholds.gather = search.higher();
    s.candidates.discard_head(scratch.groups);
  }
}

/// The arguments are as for LongRanking and RowRanking.
template <class By>
LongRanking<By> long_ranking(RowStorage& s, ScratchStorage& scratch, Row row, ValueRange head,
                             float safe, u32 size, const TileSummary* tiles, bool lists_head) {
  return {{s.candidates, scratch.list_histogram, scratch.last_bin, head.high},
          {scratch.row_bins, s.candidates, s.ties, row, tiles, head.high, safe, lists_head},
          head,
          size};
}

}  // namespace srt::sampler
