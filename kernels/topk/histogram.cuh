// Counting scores in bins, and finding the bin of a given rank.
#pragma once

#include "topk/shape.cuh"

namespace srt::topk {

struct Bin {
  u32 index;
  u32 before;  ///< The scores in earlier bins.
  u32 count;   ///< 0 if all the bins together hold too few.
};

/// The logarithm of the number of bins, which grows with the block.
inline u32 bin_bits() { return 31 - __clz(block_warps() * kWarpBins); }

/// Lives in shared memory, of which a small block has only the start. The best scores are in bin 0.
class Histogram {
 public:
  /// A barrier of the team must lie between `find` and this, and one of the block must follow.
  void clear() { thread_bins()[threadIdx.x] = {}; }

  /// Counts a score in bin `from - back`. The bin past the last takes those that do not count,
  /// which costs less than a branch.
  void add(u32 from, u32 back = 0) { ptx::increment(bins_, from, back); }

  /// The bin of the team's `rank`-th score, counted from 1. It starts and ends with a barrier.
  Bin find(Team team, u32 rank) {
    const u32 index = warp::index();
    __syncthreads();
    const u32 of_thread = thread_bins()[threadIdx.x].total();
    const u32 of_warp = warp::sum(of_thread);
    if (warp::lane() == 0) of_warps_[index] = of_warp;
    if (!team.is_alone()) {
      of_threads_[threadIdx.x] = of_thread;
      if (threadIdx.x < kLevels * warp::kLanes) joined_[threadIdx.x] = 0;
      team.sync();
      const Bin of_warps = descend<kWarps>(team, 0, of_warps_, {}, rank);
      const Bin of_threads = descend<warp::kLanes>(team, 1, of_threads_, of_warps, rank);
      return descend<kThreadBins>(team, 2, bins_, of_threads, rank);
    }

    __syncthreads();
    const u32 counts = warp::lane() < block_warps() ? of_warps_[warp::lane()] : 0;
    const u32 before = warp::sum(warp::lane() < index ? counts : 0);
    if (before < rank && rank <= before + of_warp) {
      const u32 through = before + warp::inclusive_sum(of_thread);
      const Bin bin = thread_bins()[threadIdx.x].find(through - of_thread, rank);
      if (bin.before < rank && rank <= through) found_ = bin;
    }
    const bool enough = warp::sum(counts) >= rank;
    __syncthreads();
    return enough ? found_ : Bin{};
  }

  /// The bins' memory, for other uses while they could be cleared.
  u16* scratch() { return reinterpret_cast<u16*>(bins_); }

 private:
  static constexpr u32 kThreadBins = kWarpBins / warp::kLanes;
  static constexpr u32 kLevels = 3;

  struct alignas(16) ThreadBins {
    u32 counts[kThreadBins];

    u32 total() const {
      u32 sum = 0;
#pragma unroll
      for (u32 i = 0; i < kThreadBins; ++i) sum += counts[i];
      return sum;
    }

    /// The first of these that reaches the rank, or else the last.
    Bin find(u32 before, u32 rank) const {
      Bin bin{threadIdx.x * kThreadBins, before, counts[0]};
#pragma unroll
      for (u32 i = 1; i < kThreadBins; ++i) {
        before += counts[i - 1];
        if (before < rank) bin = {threadIdx.x * kThreadBins + i, before, counts[i]};
      }
      return bin;
    }
  };

  ThreadBins* thread_bins() { return reinterpret_cast<ThreadBins*>(bins_); }

  /// The part of `wide` that holds the rank, among its kParts in the team's `counts`. Warp r reads
  /// those of block r. It has a barrier.
  template <u32 kParts>
  Bin descend(Team team, u32 level, const u32* counts, Bin wide, u32 rank) {
    const u32 lane = warp::lane();
    u32& joined = joined_[level * warp::kLanes + lane];
    if (const u32 from = warp::index(); from < team.blocks && lane < kParts)
      atomicAdd(&joined, team.peer(counts[wide.index * kParts + lane], from));
    __syncthreads();
    const u32 through = wide.before + warp::inclusive_sum<kParts>(joined);
    const u32 part = __popc(__ballot_sync(warp::kAll, lane < kParts && through < rank));
    if (part == kParts) return {};
    return {wide.index * kParts + part, __shfl_sync(warp::kAll, through - joined, part),
            __shfl_sync(warp::kAll, joined, part)};
  }

  Bin found_;
  u32 of_warps_[kWarps];
  u32 of_threads_[kThreads];
  u32 joined_[kLevels * warp::kLanes];  ///< The team's sums, for each call of `descend`.
  alignas(16) u32 bins_[kWarps * kWarpBins + 1];
};

}  // namespace srt::topk
