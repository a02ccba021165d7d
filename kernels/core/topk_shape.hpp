// The sizes that the `topk` kernel and its launcher must agree on.
#pragma once

#include "core/layout.hpp"
#include "core/target.hpp"

namespace srt {

constexpr u32 kMaxSelected = 8192;

/// A row up to this long goes into shared memory whole.
constexpr u32 kShortRow = 8192;

constexpr u32 kKeyBins = 2048;

struct TopKShape {
  u32 vocab;
  u32 k;
  int arch;

  /// How many candidates fit in shared memory. The more there is over k, the more rarely a guessed
  /// threshold fails.
  [[nodiscard]] constexpr u32 candidates() const {
    if (vocab <= kShortRow) return kShortRow;
    const bool roomy = most_block_shared_bytes(arch) > 128 * 1024;
    return clamped(divide_up(5 * k, kThreads) * kThreads, kShortRow, (roomy ? 28 : 20) * kThreads);
  }

  [[nodiscard]] constexpr u32 shared_bytes() const {
    constexpr u32 kFixed = 2 * 1024;
    return candidates() * 8 + greater(kKeyBins * 4, k * 2) + kFixed;
  }
};

}  // namespace srt
