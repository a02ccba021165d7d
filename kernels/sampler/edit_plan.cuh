// What a row's table of edits holds, and where.
//
// The table takes all the shared memory that follows what the kernel declares. It has up to five
// bitmaps, each with a bit for each token, and a row has only those that it needs:
//
//   barred   tokens that are banned, or that a list of allowed ones leaves out
//   seen     tokens that the history has, and whose count is 0 or is read from `output_counts`
//   output   tokens of the output's list. With a frequency penalty, each has an entry for its count
//   biased   tokens with a bias. Each has an entry for it
//   repeated tokens that would continue a repeat. Each has an entry for what that costs it
//
// The entries are in the order of their bits, and a word's rank counts those before it. A row whose
// bitmaps or entries do not fit is read in windows of tiles.
#pragma once

#include "sampler/lists.cuh"

namespace srt::sampler {

/// The table's memory, in words: some spare ones, the flags, the bitmaps, their ranks, and the
/// entries.
inline u32* edit_words() {
  return &ptx::dynamic_shared<u32>() + kShape.declared_bytes() / sizeof(u32);
}

inline u32& edit_word(u32 place) { return edit_words()[place]; }
inline u16& edit_half(u32 place) { return reinterpret_cast<u16*>(edit_words())[place]; }

inline u32 edit_room() { return (ptx::dynamic_shared_bytes() - kShape.declared_bytes()) / 4; }

/// Its members are places in `edit_words`, unless they say otherwise.
struct alignas(16) EditPlan {
  static constexpr u32 kTileWords = kTileTokens / 32;
  static constexpr u32 kFlags = warp::kLanes;
  static constexpr u32 kFirstBitmap = kFlags + 4;

  /// Words between the entries of one bitmap and the next, since they are merged by whole vectors.
  static constexpr u32 kGap = 4;
  static constexpr u32 kMostRanked = kRepeats ? 3 : 2;
  static constexpr u32 kGaps = (kMostRanked - 1) * kGap;

  EditPlan() = default;

  EditPlan(const Preparation& preparation, bool has_bans, bool has_repeats) {
    const auto has = [&](ListKind kind) { return preparation.list(kind).size != 0; };
    const Penalties penalties = Config::kPenalties ? preparation.penalties : Penalties::none();
    const bool has_list = has(ListKind::output) || has(ListKind::drafts);
    const bool has_output = has_list && penalties.read_counts();
    const bool has_seen =
        (penalties.read_output() && has(ListKind::counts)) ||
        (penalties.read_prompt() &&
         (has(ListKind::prompt) || preparation.prompt_words != 0 || has_list != has_output));
    const bool has_bias = Config::kLogitBias && has(ListKind::bias);
    has_counts = has_output && penalties.frequency != 0;
    has_lists = has_list || has(ListKind::bias) || has(ListKind::prompt) || has(ListKind::counts);

    // What is left holds the entries of any one tile.
    const u32 room = edit_room() - kFirstBitmap - kMostRanked * kTileTokens - kGaps;
    const u32 ranked_bitmaps = has_counts + has_bias + has_repeats;
    const u32 bitmaps = has_bans + has_seen + has_output + has_bias + has_repeats;
    const u32 each = (2 * bitmaps + ranked_bitmaps) * (kTileWords / 2);
    tiles = each * kTiles <= room ? kTiles : room / each;

    const u32 words = tiles * kTileWords;
    marked_end = kFirstBitmap;
    const auto take = [&](bool wanted) { return wanted ? (marked_end += words) - words : 0; };
    barred = take(has_bans);
    seen = take(has_seen);
    output = take(has_output);
    biased = take(has_bias);
    repeated = take(has_repeats);
    for_prompt = penalties.read_prompt() ? seen : 0;
    ranked = marked_end - ranked_bitmaps * words;
    ranks = 2 * marked_end - ranked;
    entries = marked_end + ranked_bitmaps * words / 2;
  }

  /// The bitmap that a list's ids go into, or 0 if they are only checked.
  u32 bitmap_for(ListKind kind) const {
    const u32 of_history = kind == ListKind::counts || output == 0 ? seen : output;
    return kind == ListKind::bias ? biased : kind == ListKind::prompt ? for_prompt : of_history;
  }

  bool has_repeats() const { return kRepeats && repeated != 0; }
  bool changes_row() const { return marked_end != kFirstBitmap; }
  bool has_entries() const { return ranked != marked_end; }

  /// Whether the bitmaps span the vocabulary. They then serve every window.
  bool marks_once() const { return tiles == kTiles; }

  /// Of a word of the bitmaps that have entries.
  u16& rank_of(u32 word) const { return edit_half(ranks + word); }

  u32 seen;  ///< 0 if the row has no such bitmap, as are the next five.
  u32 output;
  u32 biased;
  u32 barred;
  u32 repeated;
  u32 for_prompt;
  u32 ranks;  ///< In halves of words, where the rank of word 0 would be.
  u32 entries;
  u32 ranked;  ///< The bitmaps that have entries lie from here to `marked_end`.
  u32 marked_end;
  u32 tiles;  ///< How many each bitmap spans.
  bool has_counts;
  bool has_lists;
};

}  // namespace srt::sampler
