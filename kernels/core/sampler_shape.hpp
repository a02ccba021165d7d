// The sizes that the sampling kernels and their launchers must agree on.
#pragma once

#include "core/target.hpp"
#include "core/weights.hpp"

namespace srt {

/// The blocks of a row take turns at runs of this many tiles.
constexpr u32 kRunTiles = 4;

/// Up to this k, the threshold of the candidates needs no histogram.
constexpr u32 kSmallTopK = 64;

/// The largest vocabulary whose tables, for edits, reports, drafts, shards or extra stages, fit in
/// a block.
constexpr u32 kMaxVocabWithTables = 1U << 20;

/// The fewest words of a table of edits. They hold the bitmaps and the entries of a tile.
constexpr u32 kLeastEditWords = 3 * kTileTokens;

struct SamplerShape {
  u32 vocab;
  u32 top_k;
  bool edits;       ///< Bias, penalties or bans. Their table takes room from everything else.
  bool second_sum;  ///< It sums another row by tiles too: the draft's, or that of the logprobs.
  bool entropy;
  bool drafts;
  bool sharded;
  bool staged = false;   ///< It has extra stages, or a floor.
  bool history = false;  ///< It reads the history in order, which comes with edits.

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
    return edits ? 2048 : top_k > kSmallTopK && tiles() <= (staged ? 512 : 3072) ? 4096 : 3072;
  }

  /// Bins of the histogram over a whole row, each a count and a 64-bit mass.
  [[nodiscard]] constexpr u32 row_bins() const { return edits || vocab <= 1U << 18 ? 1024 : 2048; }

  /// The end of the declared shared memory, which tells where a sharded row lies.
  [[nodiscard]] constexpr u32 segment_bytes() const {
    return sharded ? divide_up(520 + tiles(), 16U) * 16 : 0;
  }

  /// What comes before that: for cutting a row by stages, and before that for reading its history.
  [[nodiscard]] constexpr u32 staged_bytes() const {
    return staged ? divide_up(512 + tiles() * 12, 16U) * 16 : 0;
  }
  [[nodiscard]] constexpr u32 history_bytes() const {
    return history ? 2400 + kWarps * queued_places() * 4 : 0;
  }

  /// How many places of the history a warp can queue, where a repeat may end.
  [[nodiscard]] constexpr u32 queued_places() const { return tiles() <= 512 ? 128 : 32; }

  /// What is left for a kernel's own Storage.
  [[nodiscard]] constexpr u32 storage_bytes() const {
    return declared_bytes() - segment_bytes() - staged_bytes() - history_bytes();
  }

  /// The shared memory that a kernel may declare. The table of edits follows it.
  [[nodiscard]] constexpr u32 declared_bytes() const {
    const u32 fixed = ((edits ? 13 : 12) + (drafts ? 4 : 0)) * 1024;
    const u32 bytes = greater(groups() * 6, (row_bins() + 32) * 12) + candidates() * 8 +
                      tiles() * ((second_sum || edits ? 16 : 8) + (entropy ? 4 : 0)) + fixed;
    return divide_up(bytes, 16U) * 16 + history_bytes() + staged_bytes() + segment_bytes();
  }

  /// How many blocks should share a multiprocessor. With edits they would spill, and have too
  /// little room for their tables.
  [[nodiscard]] constexpr u32 resident_blocks(int arch) const {
    return srt::resident_blocks(arch, shared_bytes(), edits ? 1 : 2);
  }

  /// The least that a launch gives a block. It is at most 99 KiB, the limit on sm_86, sm_89 and
  /// sm_120.
  [[nodiscard]] constexpr u32 shared_bytes() const {
    return declared_bytes() + (edits ? kLeastEditWords * 4 : 0) + (history ? kTileTokens * 4 : 0);
  }
};

}  // namespace srt
