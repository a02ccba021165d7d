// Merging an array of which every block of a cluster has a copy.
#pragma once

#include "core/layout.hpp"
#include "device/cluster.cuh"

namespace srt::cluster {

/// Each block merges one slice of the array, and then copies the others' slices. The array is in
/// shared memory, aligned to 16 bytes. The functions are for the whole cluster.
class Slices {
 public:
  Slices(u32* words, u32 vectors)
      : pairs_(reinterpret_cast<uint2*>(words)),
        count_(2 * vectors),
        each_((count_ + size() - 1) >> shift()) {}

  /// The words of this block's slice, which may reach past the array.
  Span own() const { return {2 * rank() * each_, 2 * each_}; }
  Span all() const { return {0, 2 * count_}; }

  /// Folds the other blocks' words into this block's slice. It starts with a barrier.
  template <class Combine>
  void reduce(Combine combine) const {
    sync();
    const u32 end = min((rank() + 1) * each_, count_);
#pragma unroll 1
    for (u32 i = rank() * each_ + threadIdx.x; i < end; i += kThreads) {
      uint2 others[kMaxBlocksPerRow - 1] = {};
      for_each_peer([&](u32 n, u32 from) { others[n] = *ptx::in_block(pairs_ + i, from); });
      uint2 own = pairs_[i];
      for_each_peer(
          [&](u32 n, u32) { own = {combine(own.x, others[n].x), combine(own.y, others[n].y)}; });
      pairs_[i] = own;
    }
  }

  /// Copies each other slice from its block. It starts and ends with a barrier, and the others may
  /// read this block's slice until the cluster's next.
  void gather() const {
    sync();
#pragma unroll 1
    for (u32 i = threadIdx.x; i < each_; i += kThreads) {
      uint2 others[kMaxBlocksPerRow - 1] = {};
      const auto at = [&](u32 from) { return from * each_ + i; };
      for_each_peer([&](u32 n, u32 from) {
        if (at(from) < count_) others[n] = *ptx::in_block(pairs_ + at(from), from);
      });
      for_each_peer([&](u32 n, u32 from) {
        if (at(from) < count_) pairs_[at(from)] = others[n];
      });
    }
    __syncthreads();
  }

 private:
  template <class Visit>
  static void for_each_peer(Visit visit) {
#pragma unroll
    for (u32 away = 1; away < kMaxBlocksPerRow; ++away) {
      if (away < size()) visit(away - 1, rank() ^ away);
    }
  }

  uint2* pairs_;  ///< Wider reads of every peer at once would take half of a thread's registers.
  u32 count_;     ///< Of `pairs_`, as is the next.
  u32 each_;
};

}  // namespace srt::cluster
