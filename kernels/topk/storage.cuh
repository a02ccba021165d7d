// The compile-time shape of the `topk` kernel, and its shared memory.
#pragma once

#include "config.hpp"
#include "shared/order.hpp"
#include "shared/topk_shape.hpp"

namespace srt {

constexpr TopKShape kShape{Config::kVocab, Config::kTopK, __CUDA_ARCH__ / 10};
constexpr u32 kSelected = kShape.k;
constexpr u32 kCandidates = kShape.candidates();

/// This many keys are ranked by comparing every pair, with four threads to a key.
constexpr u32 kFinalists = kThreads / 4;

/// Candidates in the order of their indices, so that their slots can settle ties.
struct Slots {
  alignas(16) u32 scores[kCandidates];  ///< As memory holds them, and then as ordinals.
  u32 tokens[kCandidates];              ///< Not kept for a short row.
};

struct alignas(16) Storage {
  union {
    Slots list;
    Key sorted[kCandidates];
  };
  union {
    alignas(16) u32 bins[kKeyBins];  ///< All zero between searches.
    u16 chosen[kSelected];           ///< After the last search: slots of `list`.
  };
  Key finalists[kFinalists];
  Key found_key;
  u32 warp_totals[2][kWarps];
  u32 warp_tops[kWarps];
  u32 found_bin;
  u32 found_before;
  u32 found_count;
  u32 finalist_count;
  u32 listed;  ///< This block's candidates, with those that did not fit.
};

static_assert(sizeof(Storage) <= kShape.shared_bytes());

extern __shared__ Storage dynamic_storage[];

inline Storage& shared() { return dynamic_storage[0]; }

}  // namespace srt
