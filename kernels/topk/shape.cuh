// The compile-time shape of a selection. docs/architecture.md describes the steps in this folder.
#pragma once

#include "config.hpp"
#include "core/order.hpp"
#include "core/topk_shape.hpp"

namespace srt::topk {

constexpr TopKShape kShape{Config::kVocab, Config::kK, __CUDA_ARCH__ / 10};
constexpr u32 kSelected = kShape.k;
constexpr u32 kCandidates = kShape.candidates();
constexpr bool kLastTies = Config::kTies == Ties::last;

/// Lives in shared memory. Candidates are in the order of their indices, so that their slots can
/// settle ties.
struct Slots {
  alignas(16) u32 scores[kCandidates];  ///< As memory holds them, and then as ordinals.
  u32 tokens[kCandidates];              ///< Not kept for a short row.

  uint4 four_from(u32 slot) const { return *reinterpret_cast<const uint4*>(scores + slot); }
};

}  // namespace srt::topk
