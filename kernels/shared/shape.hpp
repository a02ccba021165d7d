// The sizes that the `sample` kernel and its launcher must agree on.
#pragma once

#include "shared/weights.hpp"

namespace srt {

/// The blocks of a row take turns at runs of this many tiles.
constexpr u32 kRunTiles = 4;

/// Up to this k, the bound on candidates needs no histogram.
constexpr u32 kSmallTopK = 64;

/// Bins of the histogram over a whole row, each a count and a 64-bit mass.
constexpr u32 kRowBins = 2048;

struct Shape {
  u32 vocab;
  u32 top_k;

  [[nodiscard]] constexpr u32 tiles() const { return divide_up(vocab, kTileTokens); }

  /// A group is the span of tokens whose maximum is remembered, so that most are not read again.
  [[nodiscard]] constexpr u32 group_tokens() const {
    constexpr u32 kMostGroups = 5120;
    for (u32 tokens = 8; tokens <= 256; tokens *= 2) {
      if (tiles() * (kTileTokens / tokens) <= kMostGroups) return tokens;
    }
    return kTileTokens;
  }

  [[nodiscard]] constexpr u32 groups() const { return tiles() * (kTileTokens / group_tokens()); }

  /// How many candidates fit in shared memory. A row that needs more is read again instead.
  [[nodiscard]] constexpr u32 candidates() const { return top_k > kSmallTopK ? 4096 : 3072; }

  /// At most 99 KiB, the limit of a block on sm_86, sm_89 and sm_120.
  [[nodiscard]] constexpr u32 shared_bytes() const {
    constexpr u32 kFixed = 11 * 1024;
    return greater(groups() * 6, kRowBins * 12) + candidates() * 8 + tiles() * 8 + kFixed;
  }
};

}  // namespace srt
