// The tokens of a row that `score` was given. Their ranks take one read of the row: each of its
// tokens is counted in the gap between two of theirs.
#pragma once

#include "core/score_params.hpp"
#include "report/described.cuh"

namespace srt::report {

/// Lives in shared memory. Its functions are for the whole cluster.
class ScoredTokens {
 public:
  /// If the row is `empty`, no token has any probability. It ends with a barrier.
  template <class AnyRow>
  void load(IdList tokens, AnyRow row, const Description& description, bool empty) {
    const u32 token = threadIdx.x < tokens.size ? tokens[threadIdx.x] : ~0U;
    float value = -infinity();
    row.for_each_window([&](auto window) {
      if (token < kVocab && window.holds(token)) value = row.at(token);
    });
    const bool possible = !empty && description.distribution.last().keeps(value, token);
    if (threadIdx.x < kMostScored) values_[threadIdx.x] = possible ? value : -infinity();
    __syncthreads();
  }

  /// They are -inf for the tokens with no probability.
  const float* values() const { return values_; }

  /// Writes each one's logprob and rank.
  template <class AnyRow>
  void write(const ScoreParams& params, u32 index, AnyRow row, const Description& description) {
    const IdList tokens = params.scored.ids(index);
    const u32 own = threadIdx.x;
    const u32 token = own < tokens.size ? tokens[own] : ~0U;
    const bool possible = own < tokens.size && values_[own] > -infinity();
    if (params.logprobs.rank != nullptr) {
      const Boundary last = description.distribution.last();
      sort(possible ? rank_key(params, values_[own], token, key_of(last.value, last.index)) : 0);
      count(row);
    }
    if (cluster::rank() != 0 || own >= tokens.size) return;
    const u32 output = params.scored_output(index, own);
    if (!possible) return params.write_without_token(output, token);
    u32 rank = 0;
#pragma unroll 1
    for (u32 gap = 0; params.logprobs.rank != nullptr && gap <= places_[own]; ++gap)
      rank += totals_[gap];
    params.write_chosen(output, description.distribution.log_probability(values_[own]), rank);
  }

 private:
  static constexpr u32 kPlaceBits = 7;
  static_assert(kMostScored == 1U << kPlaceBits && kMostScored == all_pairs::kEntries);

  /// From each thread's key, or 0.
  void sort(Key own) {
    if (threadIdx.x < kMostScored) {
      unsorted_[threadIdx.x] = own << kPlaceBits | threadIdx.x;  // A token may occur twice.
      counts_[threadIdx.x] = 0;
    }
    const u32 size = __syncthreads_count(own != 0);
    all_pairs::rank<kMostScored, all_pairs::Padding::zeros>(
        unsorted_, kMostScored, [&](Key key, u32 place) {
          sorted_[place] = key >> kPlaceBits;
          places_[key % kMostScored] = static_cast<u8>(place);
          if (place + 1 == max(size, 1U))
            lowest_ = size == 0 ? key_of(infinity(), 0) : sorted_[place];
        });
    __syncthreads();
  }

  /// Leaves the first block with the number of tokens in each gap.
  template <class AnyRow>
  void count(AnyRow row) {
    const Boundary lowest = Boundary::at(lowest_);
    row.for_each_octet(Direction::backwards, [&](u32 first, const auto& octet) {
      u32 bits = octet.max() >= lowest.value ? kept_bits(octet, first, lowest) : 0;
#pragma unroll 1
      for (u32 most = warp::max(u32(__popc(bits))); most != 0; --most, bits &= bits - 1) {
        const Key key = key_of(octet.selected(bits & -bits), first + __ffs(bits) - 1);
        u32 gap = 0;
#pragma unroll
        for (u32 step = kMostScored / 2; step != 0; step /= 2)
          gap += sorted_[gap + step - 1] > key ? step : 0;
        if (bits != 0) atomicAdd(&counts_[gap], 1U);
      }
    });
    cluster::sync();
    if (cluster::rank() == 0 && threadIdx.x < kMostScored) {
      u32 total = 0;
#pragma unroll 1
      for (u32 from = 0; from < cluster::size(); ++from)
        total += cluster::peer(counts_[threadIdx.x], from);
      totals_[threadIdx.x] = total;
    }
    __syncthreads();
  }

  alignas(16) Key unsorted_[kMostScored];
  Key sorted_[kMostScored];
  Key lowest_;  ///< Of those that are not 0.
  float values_[kMostScored];
  u32 counts_[kMostScored];  ///< Of this block's tokens that have this many keys above them.
  u32 totals_[kMostScored];
  u8 places_[kMostScored];  ///< Of each token, among the sorted keys.
};

}  // namespace srt::report
