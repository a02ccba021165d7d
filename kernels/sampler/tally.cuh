// Counts and masses, summed over a block.
#pragma once

#include "sampler/shape.cuh"

namespace srt::sampler {

/// A number of tokens and their mass.
struct Tally {
  u32 count;
  u64 mass;

  Tally operator+(Tally other) const { return {count + other.count, mass + other.mass}; }
  Tally operator-(Tally other) const { return {count - other.count, mass - other.mass}; }
  bool reaches(Limit limit) const { return count >= limit.count || mass >= limit.mass; }
};

inline Tally sum_of_four(Tally own) {
  return {all_pairs::sum_of_four(own.count), all_pairs::sum_of_four(own.mass)};
}

/// What is left of a limit after tokens that did not reach it.
inline Limit remainder(Limit limit, Tally taken) {
  return {limit.count - taken.count, limit.mass - taken.mass, limit.threshold};
}

struct Pick {
  u32 item;
  u64 offset;  ///< Where the point lies within the item, from 1.
};

/// Lives in shared memory. Its functions are for the whole block, and a barrier must lie between
/// one call and the next. `pick` ends with one.
class BlockSums {
 public:
  block::Sums<Tally> scan(Tally own) {
    const u32 count = warp::inclusive_sum(own.count);
    const u64 mass = warp::inclusive_sum(own.mass);
    const u32 index = warp::index();
    if (warp::lane() == warp::kLanes - 1) {
      warp_counts_[index] = count;
      warp_masses_[index] = mass;
    }
    __syncthreads();
    const block::Sums<u32> counts = block::across_warps(count - own.count, warp_counts_);
    const block::Sums<u64> masses = block::across_warps(mass - own.mass, warp_masses_);
    return {{counts.before, masses.before}, {counts.total, masses.total}};
  }

  /// The same for masses alone, of which only the first kHolders threads have any.
  template <u32 kHolders>
  block::Sums<u64> scan_masses(u64 own) {
    const u32 index = warp::index();
    const u64 mass = index * warp::kLanes < kHolders ? warp::inclusive_sum(own) : 0;
    if (warp::lane() == warp::kLanes - 1) warp_masses_[index] = mass;
    __syncthreads();
    return block::across_warps(mass - own, warp_masses_);
  }

  /// The sum of mass_of(i) for i below kItems.
  template <u32 kItems, class MassOf>
  u64 sum(MassOf mass_of) {
    u64 own = 0;
#pragma unroll 1
    for (u32 i = threadIdx.x; i < kItems; i += kThreads) own += mass_of(i);
    own = warp::sum(own);
    const u32 index = warp::index();
    if (warp::lane() == 0) warp_masses_[index] = own;
    __syncthreads();
    return block::across_warps(0ULL, warp_masses_).total;
  }

  /// The first of kItems items whose running mass reaches point_of(total mass).
  template <u32 kItems, class MassOf, class PointOf>
  Pick pick(MassOf mass_of, PointOf point_of) {
    constexpr u32 kEach = divide_up(kItems, kThreads);
    const u32 first = threadIdx.x * kEach;
    u64 masses[kEach];
    u64 own = 0;
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) {
      masses[i] = first + i < kItems ? mass_of(first + i) : 0;
      own += masses[i];
    }
    const block::Sums<u64> sums = scan_masses<divide_up(kItems, kEach)>(own);
    const u64 point = point_of(sums.total);
    u64 before = sums.before;
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) {
      if (before < point && point <= before + masses[i]) picked_ = {first + i, point - before};
      before += masses[i];
    }
    __syncthreads();
    return picked_;
  }

 private:
  u32 warp_counts_[kWarps];
  u64 warp_masses_[kWarps];
  Pick picked_;
};

}  // namespace srt::sampler
