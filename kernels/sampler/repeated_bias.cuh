// For a row whose bias names some token more than once. Its biases must be added to the logit in
// the order of the list, so each entry gets the whole sum.
//
// The block takes a part of the list at a time. Where several biases of a part name one token, the
// earliest claims its entry, and the others try again.
#pragma once

#include "device/reader.cuh"
#include "sampler/edits.cuh"
#include "sampler/source.cuh"

namespace srt::sampler {

/// A thread's share of the biases that the block is adding.
class RepeatedBias {
 public:
  static float value_in(u32 entry) { return float_of(entry - 1); }

  /// Whether each block of a cluster fills only the entries of its own tokens.
  static bool is_divided(const Preparation& preparation) {
    return cluster::size() > 1 && preparation.list(ListKind::bias).size > kEach * kThreads;
  }

  /// For the whole block, which gets zeroed entries. `row` has the logits as they are stored.
  static void add_all(const Preparation& preparation, const EditTable& table, const char* row) {
    const IdList ids = preparation.list(ListKind::bias);
    const u32 size = warp::uniform(ids.size);
    const u32 part = warp::uniform(Loaded::span(ids.wide || preparation.wide_bias));
#pragma unroll 1
    for (u32 start = 0; start < size; start += part) {
      const u32 end = min(start + part, size);
      RepeatedBias pending({ids.ids, end, ids.wide},
                           {preparation.bias_values, end, preparation.wide_bias}, start,
                           is_divided(preparation), table, row);
      prefetch_element({preparation.bias_values, size, preparation.wide_bias},
                       end + threadIdx.x * kEach);
      pending.add(start == 0);
    }
  }

 private:
  using Loaded = Elements<kThreads>;
  static constexpr u32 kEach = Loaded::kEach;

  /// An entry is 0 until its token has a value. The values are offset so that only NaNs would take
  /// that code, or those above kLastEntry.
  static u32 entry_for(float x) { return (isnan(x) ? ~0U >> 1 : bits_of(x)) + 1; }
  static constexpr u32 kLastEntry = minus_infinity_word(Dtype::f32) + 1;

  /// Takes every kThreads-th bias from `start` on, if this block has its entry.
  RepeatedBias(IdList ids, IdList values, u32 start, bool divided, const EditTable& table,
               const char* row) {
    Loaded tokens;
    Loaded biases;
    tokens.load(ids, start, threadIdx.x, ~0U);
    biases.load(values, start, threadIdx.x, 0);
    if (ids.wide) tokens.narrow(~0U);
    const Span window = table.tokens();
    const EditTable::Finder found = table.finder(ListKind::bias);
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) {
      if (i % 2 == 0 && start + i * kThreads >= ids.size) break;
      const bool own = window.holds(tokens.words[i]) & (!divided || block_owns(tokens.words[i]));
      pending_ |= own ? 1U << i : 0;
      const u32 token = own ? tokens.words[i] : window.start;
      stored_[i] = Config::kSharded     ? SegmentedSource(row, 0).element(token)
                   : kElementBytes == 4 ? ptx::load(reinterpret_cast<const u32*>(row) + token)
                                        : ptx::load(reinterpret_cast<const u16*>(row) + token);
      places_[i] = found.entry_of(token);
    }
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) {
      biases_[i] =
          values.wide && i < kEach / 2
              ? static_cast<float>(__hiloint2double(biases.words[2 * i + 1], biases.words[2 * i]))
              : float_of(biases.words[i]);
    }
  }

  /// An earlier bias has a larger claim, and any claim is above every entry.
  static u32 claim(u32 i) {
    static_assert(~(kEach * kThreads) > kLastEntry);
    return ~(i * kThreads + threadIdx.x);
  }

  template <class Visit>
  void for_each_pending(Visit visit) {
    if (pending_ == 0) return;
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) {
      if ((pending_ >> i & 1) != 0) visit(i, edit_words() + places_[i]);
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
      const float x = earlier[i] != 0 ? value_in(earlier[i]) : unpack(stored_[i], 0);
      if (atomicCAS(at, claim(i), entry_for(x + biases_[i])) == claim(i)) pending_ ^= 1U << i;
    });
  }

  /// For tokens that have many. The warps take turns, and each lane adds all of its token's.
  void add_in_turn() {
#pragma unroll 1
    for (u32 turn = 0; turn < kEach * kWarps; ++turn) {
      if (warp::index() == turn % kWarps) {
        if (__any_sync(warp::kAll, pending_ & 1))
          add_of_warp((pending_ & 1) != 0 ? places_[0] : ~0U);
        pending_ >>= 1;
#pragma unroll
        for (u32 i = 1; i < kEach; ++i) {
          places_[i - 1] = places_[i];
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

  /// Adds each lane's first bias to the entry at its `place`, unless that is all ones.
  void add_of_warp(u32 place) const {
    float value = place != ~0U ? value_in(edit_words()[place]) : 0;
    const u32 equals = __match_any_sync(warp::kAll, place);
    u32 rest = place != ~0U ? equals : 0;
#pragma unroll 4
    for (u32 most = warp::max(u32(__popc(rest))); most != 0; --most, rest &= rest - 1) {
      const float bias = __shfl_sync(warp::kAll, biases_[0], __ffs(rest) - 1);
      if (rest != 0) value += bias;
    }
    __syncwarp();
    if (place != ~0U) atomicExch(edit_words() + place, entry_for(value));
  }

  u32 pending_ = 0;  ///< A bit for each of the thread's.
  u32 places_[kEach] = {};
  u32 stored_[kEach] = {};
  float biases_[kEach] = {};
};

}  // namespace srt::sampler
