// What a row's table of edits holds, and where.
//
// The table takes all the shared memory that follows what the kernel declares. It has up to three
// bitmaps, each with a bit for each token, and a row has only those that it needs:
//
//   seen     tokens that the history has, and whose count is 0 or is read from `output_counts`
//   output   tokens of the output's list. With a frequency penalty, each has an entry for its count
//   biased   tokens with a bias. Each has an entry for its logit with the biases added
//
// The n-th set bit of a bitmap owns its n-th entry. A row whose bitmaps or entries do not fit is
// read in windows of tiles.
#pragma once

#include "sampler/lists.cuh"

namespace srt::sampler {

/// The table's memory, in words: a vector that flags a bad id, the bitmaps, their ranks, and then
/// the entries. Counts take those from the front, and biased logits from the back.
inline u32* edit_words() {
  return &ptx::dynamic_shared<u32>() + kShape.declared_bytes(true) / sizeof(u32);
}

inline u32 edit_room() { return (ptx::dynamic_shared_bytes() - kShape.declared_bytes(true)) / 4; }

/// Each is a place in `edit_words`, or 0 if the row has no such bitmap.
struct alignas(16) Bitmaps {
  u32 seen;
  u32 output;
  u32 biased;
};

struct EditPlan {
  static constexpr u32 kTileWords = kTileTokens / 32;
  static constexpr u32 kFlagWords = 4;

  /// A rank counts the bits before a span of 64 tokens, in 16 bits.
  static constexpr u32 kTileSpans = kTileTokens / 64;
  static constexpr u32 kTileRankWords = kTileSpans / 2;

  /// A thread keeps its part of the ranks in registers, which limits the length of a bitmap.
  static constexpr u32 kMostTiles = lesser(kTiles, 287U);

  /// Whether so many chunks are divided among the blocks of a cluster, which then merge their
  /// tables. Tuned on an H100.
  static bool divides(u32 chunks) { return cluster::size() > 1 && chunks > 60; }

  EditPlan() = default;

  explicit EditPlan(const Preparation& preparation) : chunks(preparation) {
    const auto has = [&](ListKind kind) { return preparation.list(kind).size != 0; };
    const Penalties penalties = Config::kPenalties ? preparation.penalties : Penalties::none();
    const bool has_list = has(ListKind::output) || has(ListKind::drafts);
    const bool has_output = has_list && penalties.read_counts();
    const bool has_seen =
        (penalties.read_output() && has(ListKind::counts)) ||
        (penalties.read_prompt() &&
         (has(ListKind::prompt) || preparation.prompt_words != 0 || has_list != has_output));
    const bool has_bias = Config::kLogitBias && has(ListKind::bias);
    const bool has_counts = has_output && penalties.frequency != 0;

    // What is left holds the entries of any one tile.
    const u32 room = edit_room() - kFlagWords - 2 * kTileTokens - 16;
    const u32 each =
        (has_seen + has_output + has_bias) * kTileWords + (has_counts + has_bias) * kTileRankWords;
    tiles = each * kMostTiles <= room ? kMostTiles : room / each;

    u32 end = kFlagWords;
    const auto take = [&](bool wanted, u32 words) { return wanted ? (end += words) - words : 0; };
    bitmaps.seen = take(has_seen, tiles * kTileWords);
    bitmaps.output = take(has_output, tiles * kTileWords);
    bitmaps.biased = take(has_bias, tiles * kTileWords);
    marked_words = end;
    output_ranks = take(has_counts, tiles * kTileRankWords + 4);
    biased_ranks = take(has_bias, tiles * kTileRankWords + 4);
    counts = end;
    for_prompt = penalties.read_prompt() ? bitmaps.seen : 0;
  }

  /// The bitmap that a list's ids go into, or 0 if they are only checked.
  u32 bitmap_for(ListKind kind) const {
    return kind == ListKind::bias     ? bitmaps.biased
           : kind == ListKind::prompt ? for_prompt
           : kind == ListKind::counts || bitmaps.output == 0 ? bitmaps.seen
                                                             : bitmaps.output;
  }

  bool changes_row() const { return marked_words != kFlagWords; }
  bool has_entries() const { return counts != marked_words; }

  /// Whether the bitmaps span the vocabulary. They then serve every window.
  bool marks_once() const { return kMostTiles == kTiles && tiles == kTiles; }

  Bitmaps bitmaps;
  u32 output_ranks;  ///< A place or 0, as are the next two.
  u32 biased_ranks;
  u32 for_prompt;
  u32 counts;        ///< The place of the first entry.
  u32 marked_words;  ///< The flag and the bitmaps.
  u32 tiles;         ///< That each bitmap spans.
  Chunks chunks;
};

}  // namespace srt::sampler
