// Merging an array of which every block of a cluster has a copy.
#pragma once

#include "core/layout.hpp"
#include "device/cluster.cuh"
#include "device/warp.cuh"

namespace srt::cluster {

/// Leaves in every block's array the combination of them all. The array is in shared memory,
/// aligned to 16 bytes. For the whole cluster. It starts and ends with a barrier, and the others
/// may read this block's array until the cluster's next.
///
/// The blocks take turns at slices of a vector for each lane. Each merges its own slices, and then
/// copies the others'.
template <class Combine>
void merge(u32* words, u32 count, Combine combine) {
  constexpr u32 kAtOnce = 7;
  auto* vectors = reinterpret_cast<uint4*>(words);
  const u32 end = divide_up(count, 4U);
  sync();
#pragma unroll 1
  for (u32 i = (warp::index() * size() + rank()) * warp::kLanes + warp::lane(); i < end;
       i += kThreads * size()) {
    uint4 own = vectors[i];
#pragma unroll 1
    for (u32 nearest = 1; nearest < size(); nearest += kAtOnce) {
      uint4 others[kAtOnce] = {};
#pragma unroll
      for (u32 j = 0; j < kAtOnce; ++j) {
        if (nearest + j < size()) others[j] = *ptx::in_block(vectors + i, rank() ^ (nearest + j));
      }
#pragma unroll
      for (const uint4 other : others) {
        own = {combine(own.x, other.x), combine(own.y, other.y), combine(own.z, other.z),
               combine(own.w, other.w)};
      }
    }
    vectors[i] = own;
  }
  sync();
  if (const u32 from = warp::index() & (size() - 1); from != rank()) {
    const uint4* merged = ptx::in_block(vectors, from);
#pragma unroll 1
    for (u32 first = threadIdx.x; first < end; first += 4 * kThreads) {
      uint4 four[4];
#pragma unroll
      for (u32 i = 0; i < 4; ++i)
        four[i] = merged[first + i * kThreads < end ? first + i * kThreads : first];
#pragma unroll
      for (u32 i = 0; i < 4; ++i) {
        if (first + i * kThreads < end) vectors[first + i * kThreads] = four[i];
      }
    }
  }
  __syncthreads();
}

}  // namespace srt::cluster
