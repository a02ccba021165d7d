// The compile-time shape of a selection, and the threads that make one. docs/architecture.md
// describes the steps in this folder.
#pragma once

#include "config.hpp"
#include "core/order.hpp"
#include "core/topk_shape.hpp"
#include "device/block.cuh"
#include "device/cluster.cuh"

namespace srt::topk {

constexpr bool kSorts = Config::kSort == Sort::value;
constexpr bool kLastTies = Config::kTies == Ties::last;
constexpr TopKShape kShape{Config::kVocab, Config::kK, kSorts, __CUDA_ARCH__ / 10};
constexpr u32 kCandidates = kShape.candidates();

/// Of equal scores, the smaller precedence ranks first. Keys hold it in the place of the index.
/// This also turns a precedence back into its index.
inline u32 precedence(u32 index) { return kLastTies ? kLastIndex - index : index; }

/// A power of two. It is kWarps unless every row of the launch is short.
inline u32 block_warps() { return blockDim.x / warp::kLanes; }

/// The blocks that work together: a cluster, or one block of it.
struct Team {
  u32 blocks;
  u32 rank;

  static Team of_block() { return {1, 0}; }
  static Team of_cluster() { return {cluster::size(), cluster::rank()}; }

  bool is_alone() const { return blocks == 1; }

  void sync() const {
    if (is_alone()) {
      __syncthreads();
    } else {
      ptx::cluster_barrier();
    }
  }

  /// The twin in block `from` of an object in shared memory. Only for a team that is not alone.
  template <class T>
  const T& peer(const T& own, u32 from) const {
    return *ptx::in_block(&own, from);
  }

  /// As Twins::by_lane. It starts with a barrier of the team.
  template <class T>
  T by_lane(cluster::Twins<T>& twins, const T& own) const {
    sync();
    if (is_alone()) return warp::lane() == 0 ? own : T{};
    return twins.by_lane(own);
  }
};

}  // namespace srt::topk
