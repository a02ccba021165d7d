// Counts and masses, summed over a block.
#pragma once

#include "device/block.cuh"
#include "sample/storage.cuh"

namespace srt {

/// A number of tokens and their mass.
struct Tally {
  u32 count;
  u64 mass;

  Tally operator+(Tally other) const { return {count + other.count, mass + other.mass}; }
  Tally operator-(Tally other) const { return {count - other.count, mass - other.mass}; }
  bool reaches(Limit limit) const { return count >= limit.count || mass >= limit.mass; }
};

/// What is left of a limit after tokens that did not reach it.
inline Limit remainder(Limit limit, Tally taken) {
  return {limit.count - taken.count, limit.mass - taken.mass, limit.floor};
}

namespace block {

/// A barrier must lie between two calls, since they share their scratch space.
inline Sums<Tally> scan(Tally own) {
  const u32 count = warp::inclusive_sum(own.count);
  const u64 mass = warp::inclusive_sum(own.mass);
  const u32 index = warp::index();
  if (warp::lane() == warp::kLanes - 1) {
    shared().warp_counts[index] = count;
    shared().warp_masses[index] = mass;
  }
  __syncthreads();
  const Sums<u32> counts = across_warps(count - own.count, shared().warp_counts);
  const Sums<u64> masses = across_warps(mass - own.mass, shared().warp_masses);
  return {{counts.before, masses.before}, {counts.total, masses.total}};
}

/// The sum of mass_of(i) for i below kItems. A barrier must follow, as for `scan`.
template <u32 kItems, class MassOf>
u64 sum(MassOf mass_of) {
  u64 own = 0;
#pragma unroll 1
  for (u32 i = threadIdx.x; i < kItems; i += kThreads) own += mass_of(i);
  own = warp::sum(own);
  const u32 index = warp::index();
  if (warp::lane() == 0) shared().warp_masses[index] = own;
  __syncthreads();
  return across_warps(0ULL, shared().warp_masses).total;
}

struct Pick {
  u32 item;
  u64 offset;  ///< Where the point lies within the item, from 1.
};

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
  const Sums<Tally> sums = scan({0, own});
  const u64 point = point_of(sums.total.mass);
  u64 before = sums.before.mass;
#pragma unroll
  for (u32 i = 0; i < kEach; ++i) {
    if (before < point && point <= before + masses[i]) {
      shared().picked = first + i;
      shared().picked_offset = point - before;
    }
    before += masses[i];
  }
  __syncthreads();
  return {shared().picked, shared().picked_offset};
}

}  // namespace block
}  // namespace srt
