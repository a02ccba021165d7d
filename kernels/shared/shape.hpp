// The sizes that the sampling kernels and their launchers must agree on.
#pragma once

#include "shared/weights.hpp"

namespace srt {

/// The blocks of a row take turns at runs of this many tiles.
constexpr u32 kRunTiles = 4;

/// Up to this k, the bound on candidates needs no histogram.
constexpr u32 kSmallTopK = 64;

/// The largest vocabulary whose tables, for bias, penalties, logprobs or drafts, fit in a block.
constexpr u32 kMaxVocabWithTables = 1U << 20;

/// The entries of a bias list that are found with no search.
constexpr u32 kIndexedBiases = 1024;

struct Shape {
  u32 vocab;
  u32 top_k;
  bool edits;       ///< Bias or penalties. Their table takes room from everything else.
  bool second_sum;  ///< Another row is summed by tiles: the raw one, or the draft's.

  [[nodiscard]] constexpr u32 tiles() const { return divide_up(vocab, kTileTokens); }

  /// A group is the span of tokens whose maximum is remembered, so that most are not read again.
  [[nodiscard]] constexpr u32 group_tokens() const {
    for (u32 tokens = edits ? 32 : 8; tokens <= 256; tokens *= 2) {
      if (tiles() * (kTileTokens / tokens) <= (edits ? 2560U : 5120U)) return tokens;
    }
    return kTileTokens;
  }

  [[nodiscard]] constexpr u32 groups() const { return tiles() * (kTileTokens / group_tokens()); }

  /// How many candidates fit in shared memory. A row that needs more is read again instead.
  [[nodiscard]] constexpr u32 candidates() const {
    return edits ? 2048 : top_k > kSmallTopK && tiles() <= 3072 ? 4096 : 3072;
  }

  /// Bins of the histogram over a whole row, each a count and a 64-bit mass.
  [[nodiscard]] constexpr u32 row_bins() const { return edits || vocab <= 1U << 18 ? 1024 : 2048; }

  /// The most tiles that the table of edits spans at once.
  [[nodiscard]] constexpr u32 window_tiles() const {
    return !edits ? 0 : tiles() <= 260 ? tiles() : 96;
  }

  /// The most tokens that it holds at once. On an H200, twice as many cost 5% by shrinking L1.
  [[nodiscard]] constexpr u32 edit_slots() const { return edits ? 3072 : 0; }

  /// At most 99 KiB, the limit of a block on sm_86, sm_89 and sm_120.
  [[nodiscard]] constexpr u32 shared_bytes() const {
    constexpr u32 kFixed = 11 * 1024 + 512;
    return greater(groups() * 6, (row_bins() + 32) * 12) + candidates() * 8 +
           tiles() * (second_sum ? 16 : 8) + window_tiles() * (kTileTokens / 64 * 10) +
           edit_slots() * 4 + (edits ? kIndexedBiases * 2 : 0) + kFixed;
  }
};

}  // namespace srt
