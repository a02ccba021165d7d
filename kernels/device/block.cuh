// Collectives of a full block.
#pragma once

#include "core/layout.hpp"
#include "device/warp.cuh"

namespace srt::block {

template <class T>
struct Sums {
  T before;  ///< Over the threads with a smaller index.
  T total;
};

/// From a sum within the warp, and from each warp's total in shared memory.
template <class T>
Sums<T> across_warps(T within_warp, const T* warp_totals) {
  const T total = warp::lane() < kWarps ? warp_totals[warp::lane()] : T{0};
  return {within_warp + warp::sum(warp::lane() < warp::index() ? total : T{0}), warp::sum(total)};
}

/// A barrier must lie between two calls that share their `scratch`.
inline Sums<u32> scan(u32 own, u32 (&scratch)[kWarps]) {
  const u32 running = warp::inclusive_sum(own);
  const u32 index = warp::index();
  if (warp::lane() == warp::kLanes - 1) scratch[index] = running;
  __syncthreads();
  return across_warps(running - own, scratch);
}

}  // namespace srt::block
