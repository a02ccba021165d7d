// Turning the entries of biased tokens into their new values.
//
// A token's biases are added in the order of the list, and then its penalties apply. The block
// takes a chunk for each warp at a time. Where some of those name one token, the earliest claims
// its entry, and the others try again.
#pragma once

#include "device/reader.cuh"
#include "sampler/edits.cuh"

namespace srt::sampler {

/// Lives in shared memory. It holds the histories that values have pushed out of their entries.
class Displaced {
 public:
  /// The most entries that leave room for them, in a row with `biases`.
  static u32 most_entries(u32 biases) {
    const u32 room = EditTable::room();
    return max(room - min(2 * min(biases, room), room), room / 3) & ~3U;
  }

  /// A barrier must follow.
  void clear(u32 most_entries) {
    if (!clears_words()) return;
    start_ = most_entries;
    size_ = 0;
  }

  void add(u32 index, u32 history) {
    u32* pair = EditTable::entries() + start_ + 2 * atomicAdd(&size_, 1U);
    pair[0] = index;
    pair[1] = history;
  }

  /// For the whole block, after a barrier.
  void penalize(Penalties penalties) const {
    u32* entries = EditTable::entries();
#pragma unroll 1
    for (u32 i = threadIdx.x; i < size_; i += kThreads) {
      const u32* pair = entries + start_ + 2 * i;
      entries[pair[0]] = entry::of_value(
          penalties.apply(entry::value(entries[pair[0]]), pair[1] & entry::kCountMask));
    }
  }

 private:
  u32 start_;
  u32 size_;
};

/// A thread's part of the biases that the block is adding.
class PendingBiases {
 public:
  /// Each bias takes three registers, which no caller of Preparer::cover can keep anything in.
  using Chunk = ChunkOf<4>;

  /// Takes those of a chunk whose entries are among `own`. `row` has the logits as stored.
  PendingBiases(const Preparation& preparation, u32 index, const EditTable& table, Span own,
                const char* row) {
    const IdList list = preparation.list(ListKind::bias);
    if (warp::uniform(index * Chunk::kSize >= list.size)) return;
    const Chunk chunk(list, index, IdList::kPadding);
    Chunk::prefetch(preparation.bias_values, list.size, preparation.wide_bias, index + kWarps);
    const Span window = table.tokens();
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) {
      const u32 token = chunk.elements[i];
      indices_[i] = table.index_of(window.holds(token) ? token : window.start);
      if (!window.holds(token) || !own.holds(indices_[i])) continue;
      pending_ |= 1U << i;
      values_[i] = stored_at(row, token);
      biases_[i] = preparation.bias(chunk.place(i));
      if (Config::kPenalties && preparation.prompt_mask_has(token)) in_prompt_mask_ |= 1U << i;
    }
  }

  /// For the whole block. It ends with a barrier.
  void add(Displaced& displaced) {
#pragma unroll 1
    for (u32 before = kThreads;;) {
      add_earliest(displaced);
      const u32 left = warp::uniform(__syncthreads_count(pending_ != 0));
      if (left == 0) return;
      if (left > before / 2) return add_in_turn();
      before = left;
    }
  }

 private:
  static constexpr u32 kEach = Chunk::kEach;

  static float stored_at(const char* row, u32 token) {
    if constexpr (kElementBytes == 4) return ptx::load(reinterpret_cast<const float*>(row) + token);
    return unpack(ptx::load(reinterpret_cast<const u16*>(row) + token), 0);
  }

  /// An earlier bias has a larger claim, and any claim is above every entry.
  static u32 claim(u32 i) {
    static_assert(~(kThreads * kEach) > entry::kLastValue);
    return ~((threadIdx.x / warp::kLanes * kEach + i) * warp::kLanes + warp::lane());
  }

  template <class Visit>
  void for_each_pending(Visit visit) {
    if (pending_ == 0) return;
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) {
      if ((pending_ >> i & 1) != 0) visit(i, EditTable::entries() + indices_[i]);
    }
  }

  /// Adds the earliest pending bias of each token.
  void add_earliest(Displaced& displaced) {
    for_each_pending([&](u32 i, const u32* at) {
      if (entry::has_value(*at)) values_[i] = entry::value(*at);
    });
    __syncthreads();
    for_each_pending([&](u32 i, u32* at) {
      const u32 old = atomicMax(at, claim(i));
      if (Config::kPenalties && !entry::has_value(old) && (old | (in_prompt_mask_ >> i & 1)) != 0)
        displaced.add(indices_[i], old);
    });
    __syncthreads();
    for_each_pending([&](u32 i, u32* at) {
      if (atomicCAS(at, claim(i), entry::of_value(values_[i] + biases_[i])) == claim(i))
        pending_ ^= 1U << i;
    });
  }

  /// For tokens that have many. The warps take turns, and each lane adds all of its token's.
  void add_in_turn() {
#pragma unroll 1
    for (u32 turn = 0; turn < kWarps; ++turn) {
#pragma unroll 1
      while (warp::index() == turn && __any_sync(warp::kAll, pending_ != 0)) {
        const u32 index = (pending_ & 1) != 0 ? indices_[0] : ~0U;
        float value = index != ~0U ? entry::value(EditTable::entries()[index]) : 0;
#pragma unroll 4
        for (u32 lane = 0; lane < warp::kLanes; ++lane) {
          const float bias = __shfl_sync(warp::kAll, biases_[0], lane);
          if (__shfl_sync(warp::kAll, index, lane) == index) value += bias;
        }
        __syncwarp();
        if (index != ~0U) atomicExch(EditTable::entries() + index, entry::of_value(value));
        __syncwarp();
        pending_ >>= 1;
#pragma unroll
        for (u32 i = 1; i < kEach; ++i) {
          indices_[i - 1] = indices_[i];
          biases_[i - 1] = biases_[i];
        }
      }
      __syncthreads();
    }
  }

  u32 pending_ = 0;  ///< A bit for each of the thread's, as has the next.
  u32 in_prompt_mask_ = 0;
  u32 indices_[kEach] = {};
  float values_[kEach] = {};
  float biases_[kEach] = {};
};

}  // namespace srt::sampler
