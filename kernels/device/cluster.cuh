// The blocks that share a row.
//
// They run the same code and reach the same decisions. A block writes only its own shared memory;
// after `sync` the others read it, and it stays untouched until the next `sync`. A warp should
// read consecutive words of one block: each other block that it reads from costs the whole block
// about four nanoseconds.
#pragma once

#include "core/layout.hpp"
#include "device/ptx.cuh"
#include "device/warp.cuh"

namespace srt::cluster {

inline u32 size() { return ptx::cluster_size(); }
inline u32 rank() { return ptx::cluster_rank(); }

/// The size is a power of two, so this divides by it.
inline u32 shift() { return __ffs(size()) - 1; }

/// Not %clusterid, which compiles to f32 arithmetic; a grid may have over 2^24 blocks.
inline u32 index() { return blockIdx.x >> shift(); }

inline void sync() {
  if (size() == 1) {
    __syncthreads();
  } else {
    ptx::cluster_barrier();
  }
}

/// Shared memory goes away with its block, so no block exits while another may be reading.
inline void leave() {
  if (size() > 1) ptx::cluster_barrier_relaxed();
}

/// The twin, in block `from`, of an object in this block's shared memory.
template <class T>
const T& peer(const T& own, u32 from) {
  return *(size() == 1 ? &own : ptx::in_block(&own, from));
}

/// The twins of an object, in shared memory. One warp reads them for all.
template <class T>
class Twins {
 public:
  /// Lane r gets the twin in block r, and the other lanes get zeros. For the whole block of a
  /// cluster of several, after `sync`. It has a barrier.
  T by_lane(const T& own) {
    if (threadIdx.x < size()) twins_[threadIdx.x] = *ptx::in_block(&own, threadIdx.x);
    __syncthreads();
    return warp::lane() < size() ? twins_[warp::lane()] : T{};
  }

 private:
  T twins_[kMaxBlocksPerRow];
};

/// The sum of the twins of an object in this block's shared memory. For a whole warp.
template <class T>
T total(const T& own) {
  return warp::sum(warp::lane() < size() ? peer(own, warp::lane()) : T{0});
}

}  // namespace srt::cluster
