// Filling the entries of biased tokens, each in the block that owns its token.
//
// A token's biases are added in the order of the list. The block takes a part of the list at a
// time. Where several biases of a part name one token, the earliest claims its entry, and the
// others try again.
#pragma once

#include "device/reader.cuh"
#include "sampler/edits.cuh"

namespace srt::sampler {

/// An entry is 0 until its token has a value. The values are offset so that only NaNs would take
/// that code, or those above kLast.
namespace biased_entry {

constexpr u32 kLast = minus_infinity_word(Dtype::f32) + 1;

inline float value(u32 entry) { return float_of(entry - 1); }
inline u32 of(float x) { return (isnan(x) ? ~0U >> 1 : bits_of(x)) + 1; }

}  // namespace biased_entry

/// A thread's share of the biases that the block is adding.
class PendingBiases {
 public:
  /// For the whole block, which gets zeroed entries. `row` has the logits as they are stored.
  static void add_all(const Preparation& preparation, const EditTable& table, const char* row) {
    const IdList ids = preparation.list(ListKind::bias);
    const u32 size = warp::uniform(ids.size);
    const u32 part = warp::uniform(Loaded::span(ids.wide || preparation.wide_bias));
#pragma unroll 1
    for (u32 start = 0; start < size; start += part) {
      const u32 end = min(start + part, size);
      PendingBiases pending({ids.ids, end, ids.wide},
                            {preparation.bias_values, end, preparation.wide_bias}, start, table, row);
      prefetch_element({preparation.bias_values, size, preparation.wide_bias}, end + threadIdx.x * kEach);
      pending.add(start == 0);
    }
  }

 private:
  using Loaded = Elements<kThreads>;
  static constexpr u32 kEach = Loaded::kEach;

  /// Takes every kThreads-th bias from `start` on, if this block has its entry.
  PendingBiases(IdList ids, IdList values, u32 start, const EditTable& table, const char* row) {
    Loaded tokens;
    Loaded biases;
    tokens.load(ids, start + threadIdx.x, ~0U);
    biases.load(values, start + threadIdx.x, 0);
    if (ids.wide) tokens.narrow(~0U);
    const Span window = table.offsets();
    const Ranks ranks = table.biased_ranks();
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) {
      if (i % 2 == 0 && start + i * kThreads >= ids.size) break;
      const u32 offset = table.offset_of(tokens.words[i]);
      const bool own = window.holds(offset) & block_owns(tokens.words[i]);
      pending_ |= own ? 1U << i : 0;
      const u32 token = own ? tokens.words[i] : 0;
      stored_[i] = kElementBytes == 4 ? ptx::load(reinterpret_cast<const u32*>(row) + token)
                                      : ptx::load(reinterpret_cast<const u16*>(row) + token);
      ranks_[i] = ranks.of(own ? offset : 0);
    }
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) {
      biases_[i] = values.wide && i < kEach / 2
                       ? static_cast<float>(__hiloint2double(biases.words[2 * i + 1], biases.words[2 * i]))
                       : float_of(biases.words[i]);
    }
  }

  /// An earlier bias has a larger claim, and any claim is above every entry.
  static u32 claim(u32 i) {
    static_assert(~(kEach * kThreads) > biased_entry::kLast);
    return ~(i * kThreads + threadIdx.x);
  }

  template <class Visit>
  void for_each_pending(Visit visit) {
    if (pending_ == 0) return;
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) {
      if ((pending_ >> i & 1) != 0) visit(i, EditTable::biased_entry(ranks_[i]));
    }
  }

  /// It ends with a barrier. Before the `first` part, no entry has a value.
  void add(bool first) {
#pragma unroll 1
    for (u32 before = 2 * kThreads;; first = false) {
      add_earliest(first);
      const u32 left = warp::uniform(__syncthreads_count(pending_ != 0));
      if (left == 0) return;
      if (left > before / 4 * 3 + 1 && left > 8) return add_in_turn();
      before = left;
    }
  }

  /// Adds the earliest pending bias of each token.
  void add_earliest(bool first) {
    u32 earlier[kEach] = {};
    if (!first) {
      for_each_pending([&](u32 i, const u32* at) { earlier[i] = *at; });
      __syncthreads();
    }
    for_each_pending([&](u32 i, u32* at) { atomicMax(at, claim(i)); });
    __syncthreads();
    for_each_pending([&](u32 i, u32* at) {
      const float x = earlier[i] != 0 ? biased_entry::value(earlier[i]) : unpack(stored_[i], 0);
      if (atomicCAS(at, claim(i), biased_entry::of(x + biases_[i])) == claim(i))
        pending_ ^= 1U << i;
    });
  }

  /// For tokens that have many. The warps take turns, and each lane adds all of its token's.
  void add_in_turn() {
#pragma unroll 1
    for (u32 turn = 0; turn < kEach * kWarps; ++turn) {
      if (warp::index() == turn % kWarps) {
        if (__any_sync(warp::kAll, pending_ & 1)) add_of_warp((pending_ & 1) != 0 ? ranks_[0] : ~0U);
        pending_ >>= 1;
#pragma unroll
        for (u32 i = 1; i < kEach; ++i) {
          ranks_[i - 1] = ranks_[i];
          biases_[i - 1] = biases_[i];
        }
      }
      if (turn % kWarps != kWarps - 1) {
        __syncthreads();
      } else if (warp::uniform(__syncthreads_or(pending_ != 0)) == 0) {
        return;
      }
    }
  }

  /// Adds each lane's first bias to the entry with its `rank`, unless that is all ones.
  void add_of_warp(u32 rank) const {
    float value = rank != ~0U ? biased_entry::value(*EditTable::biased_entry(rank)) : 0;
#pragma unroll 8
    for (u32 lane = 0; lane < warp::kLanes; ++lane) {
      const float bias = __shfl_sync(warp::kAll, biases_[0], lane);
      if (__shfl_sync(warp::kAll, rank, lane) == rank) value += bias;
    }
    __syncwarp();
    if (rank != ~0U) atomicExch(EditTable::biased_entry(rank), biased_entry::of(value));
  }

  u32 pending_ = 0;  ///< A bit for each of the thread's.
  u32 ranks_[kEach] = {};
  u32 stored_[kEach] = {};
  float biases_[kEach] = {};
};

}  // namespace srt::sampler
