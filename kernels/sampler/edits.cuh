// Filling the table of edits from a row's lists. edit_plan.cuh describes the table.
#pragma once

#include "core/verify_params.hpp"
#include "device/merge.cuh"
#include "sampler/edit_plan.cuh"

namespace srt::sampler {

/// Whether an element of `output_counts` counts.
inline bool is_count(u32 element) { return element - 1 < kMostOutputTokens; }

/// How many bits of a bitmap come before a token, from the window's start.
class Ranks {
 public:
  Ranks(u32 bitmap, u32 ranks)
      : spans_(reinterpret_cast<const u64*>(edit_words() + bitmap)),
        ranks_(reinterpret_cast<u16*>(edit_words() + ranks)) {}

  u32 bits_in(u32 span) const { return __popcll(spans_[span]); }
  u16& of_span(u32 span) const { return ranks_[span]; }

  /// `offset` counts tokens from the bitmap's start.
  u32 of(u32 offset) const {
    return ranks_[offset / 64] + __popcll(spans_[offset / 64] & ~(~0ULL << offset % 64));
  }

 private:
  const u64* spans_;
  u16* ranks_;
};

/// Lives in shared memory. Its functions that change it are for the whole cluster, and leave the
/// same bitmaps, ranks and counts in every block.
class EditTable {
 public:
  /// Makes way for any row's bitmaps. It is left to the threads from `first_thread` on, and a
  /// barrier must follow.
  static void clear(u32 first_thread) {
    constexpr u32 kBitmaps = (Config::kLogitBias ? 1 : 0) + (Config::kPenalties ? 2 : 0);
    constexpr u32 kWords =
        EditPlan::kFlagWords + kBitmaps * EditPlan::kMostTiles * EditPlan::kTileWords;
    if (threadIdx.x >= first_thread) zero({0, min(kWords, edit_room())}, first_thread);
  }

  /// Covers a row that has no lists, and nothing of any other. For one thread, as is the next, and
  /// a barrier must follow.
  void start_row(const Preparation& preparation) {
    const EditPlan plan(preparation);
    plan_ = plan;
    first_marked_ = first_tile_ = 0;
    end_tile_ = plan.chunks.count() != 0 || plan.changes_row() ? 0 : kTiles;
  }

  void start_window(u32 first_tile) {
    first_marked_ = first_marked(first_tile);
    first_tile_ = first_tile;
    end_tile_ = plan_.changes_row() ? min(first_tile + plan_.tiles, kTiles) : kTiles;
  }

  /// Sets the bits of cleared bitmaps, for a window from `first_tile` on. It ends with a barrier.
  void mark(const Preparation& preparation, u32 first_tile) const {
    const u32 first = first_marked(first_tile);
    const Span tokens{first, min(kVocab - first, plan_.tiles * kTileTokens)};
    const bool divided = warp::uniform(EditPlan::divides(plan_.chunks.count()));
    bool bad = false;
    plan_.chunks.for_each(preparation, ListKind::bias, ListKind::counts, divided,
                          [&](const Chunk& chunk) {
                            bad |= Config::kPenalties && chunk.kind == ListKind::counts
                                       ? mark_counted(chunk, tokens)
                                       : mark_ids(chunk, tokens);
                          });
    if (bad) atomicOr(edit_words(), 1U);
    if constexpr (Config::kPenalties) {
      u32* seen = edit_words() + plan_.bitmaps.seen;
      const u32* mask = preparation.prompt_mask;
      const u32 end = min(preparation.prompt_words, divide_up(first + tokens.length, 32U));
#pragma unroll 4
      for (u32 word = first / 32 + threadIdx.x; word < end; word += kThreads)
        atomicOr(seen + word - first / 32, ptx::load(mask + word));
    }
    if (divided) {
      cluster::merge(edit_words(), plan_.marked_words, [](u32 a, u32 b) { return a | b; });
    } else {
      __syncthreads();
    }
  }

  /// Gives each bit that needs one a zeroed entry, and ends the window before the first tile whose
  /// entries do not fit. It ends with a barrier.
  void number_entries(const Preparation& preparation, u32 first_tile) {
    // The sums for both bitmaps share a word. They are exact for as long as the entries fit.
    constexpr u32 kEach = divide_up(EditPlan::kMostTiles * kSpans + 1, kThreads) | 1;
    const Span spans{(first_tile - first_marked(first_tile) / kTileTokens) * kSpans,
                     min(plan_.tiles, kTiles - first_tile) * kSpans};
    const bool has_counts = Config::kPenalties && plan_.output_ranks != 0;
    const bool has_bias = Config::kLogitBias && plan_.biased_ranks != 0;
    const Ranks output = output_ranks();
    const Ranks biased = biased_ranks();
    const u32 first = threadIdx.x * kEach;  // Which is odd, to use every bank.
    u32 running[kEach + 1] = {};
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) {
      const bool held = first + i < spans.length;
      running[i + 1] = running[i] +
                       (held && has_counts ? output.bits_in(spans.start + first + i) : 0) +
                       (held && has_bias ? biased.bits_in(spans.start + first + i) << 16 : 0);
    }

    const u32 room = edit_room() - plan_.counts;
    const auto at_most = [&](u32 ids) { return divide_up(min(ids, room), 4U) * 4; };
    if (has_counts)
      zero({plan_.counts, at_most(min(preparation.list(ListKind::output).size, kVocab) + kMostNodes)});
    if (has_bias) {
      const u32 words = at_most(preparation.list(ListKind::bias).size);
      zero({edit_room() - words, words});
    }

    const u32 before = block::scan(running[kEach], warp_sums_).before;
    const auto fits = [&](u32 sums) { return (sums & 0xffff) + (sums >> 16) + 4 <= room; };
    u32 fitting = 0;
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) {
      const bool held = first + i <= spans.length;
      if (held && has_counts) output.of_span(spans.start + first + i) = before + running[i];
      if (held && has_bias) biased.of_span(spans.start + first + i) = (before + running[i]) >> 16;
      fitting += fits(before + running[i + 1]) ? 1 : 0;
    }
    if (fitting != kEach) atomicMin(&end_tile_, first_tile + (first + fitting) / kSpans);
    __syncthreads();
  }

  /// Counts the output's tokens in their entries. A barrier must follow.
  void count(const Preparation& preparation) const {
    const Span window = offsets();
    const u32 first = first_marked_;
    const Ranks ranks = output_ranks();
    u32* counts = edit_words() + plan_.counts;
    constexpr i32 kDiscarded = -1;  // Adding to that spare word costs less than a branch.
    const bool divided = warp::uniform(EditPlan::divides(plan_.chunks.count(ListKind::output)));
    plan_.chunks.for_each(
        preparation, ListKind::output, ListKind::drafts, divided, [&](const Chunk& chunk) {
          u32* entries[Chunk::kEach];
#pragma unroll
          for (u32 i = 0; i < Chunk::kEach; ++i) {
            const u32 offset = chunk.words[i] - first;
            const i32 rank = ranks.of(window.holds(offset) ? offset : 0);
            entries[i] = counts + (window.holds(offset) ? rank : kDiscarded);
          }
          // The hardware adds the ones of a warp together.
#pragma unroll
          for (u32* entry : entries) atomicAdd(entry, 1U);
        });
    if (!divided) return;
    const u32 entries = ranks.of_span(end_tile_ * kSpans - first / 64);
    cluster::merge(counts, entries, [](u32 a, u32 b) { return a + b; });
  }

  const EditPlan& plan() const { return plan_; }
  bool covers(u32 tile) const { return tile >= first_tile_ && tile < end_tile_; }
  bool has_window() const { return end_tile_ != 0; }
  u32 end_tile() const { return end_tile_; }
  static bool saw_bad_id() { return edit_words()[0] != 0; }

  /// From the start of the bitmaps.
  u32 offset_of(u32 token) const { return token - first_marked_; }

  /// Those of the window's tokens.
  Span offsets() const {
    return {offset_of(first_tile_ * kTileTokens),
            min(end_tile_ * kTileTokens, kVocab) - first_tile_ * kTileTokens};
  }

  Ranks output_ranks() const { return {plan_.bitmaps.output, plan_.output_ranks}; }
  Ranks biased_ranks() const { return {plan_.bitmaps.biased, plan_.biased_ranks}; }

  /// The entry of the biased token with this rank.
  static u32* biased_entry(u32 rank) { return edit_words() + edit_room() - 1 - rank; }

 private:
  static constexpr u32 kSpans = EditPlan::kTileSpans;

  static void zero(Span words, u32 first_thread = 0) {
    auto* vectors = reinterpret_cast<uint4*>(edit_words() + words.start);
#pragma unroll 1
    for (u32 i = threadIdx.x - first_thread; i < words.length / 4; i += kThreads - first_thread)
      vectors[i] = {0, 0, 0, 0};
  }

  u32 first_marked(u32 first_tile) const {
    return plan_.marks_once() ? 0 : first_tile * kTileTokens;
  }

  /// Returns whether an id is out of range, as does the next for a count.
  bool mark_ids(const Chunk& chunk, Span tokens) const {
    const u32 place = plan_.bitmap_for(chunk.kind);
    u32* bitmap = edit_words() + place;
    if (place == 0) tokens.length = 0;
    u32 largest = 0;
    u32* words[Chunk::kEach];
    u32 missing[Chunk::kEach];
#pragma unroll
    for (u32 i = 0; i < Chunk::kEach; ++i) {
      const u32 offset = chunk.words[i] - tokens.start;
      largest = max(largest, chunk.words[i] + 1);
      words[i] = bitmap + (offset < tokens.length ? offset / 32 : 0);
      missing[i] = (offset < tokens.length ? 1U : 0U) << offset % 32;
    }
    // In a long history most ids are repeats, and atomics on the commonest ones would queue.
    if (chunk.list_size > 8192) {
#pragma unroll
      for (u32 i = 0; i < Chunk::kEach; ++i) missing[i] &= ~ptx::peek(*words[i]);
    }
#pragma unroll
    for (u32 i = 0; i < Chunk::kEach; ++i) {
      if (missing[i] != 0) atomicOr(words[i], missing[i]);
    }
    return largest > kVocab;
  }

  bool mark_counted(const Chunk& chunk, Span tokens) const {
    u32 largest = 0;
    u32 own = 0;
#pragma unroll
    for (u32 i = 0; i < Chunk::kEach; ++i) {
      largest = max(largest, chunk.words[i]);
      const u32 bits = __ballot_sync(warp::kAll, is_count(chunk.words[i]));
      own = warp::lane() == i ? bits : own;
    }
    const u32 offset = chunk.start + 32 * warp::lane() - tokens.start;
    if (own != 0 && offset < tokens.length)
      atomicOr(edit_words() + plan_.bitmaps.seen + offset / 32, own);
    return largest > kMostOutputTokens;
  }

  EditPlan plan_;
  u32 first_marked_;  ///< The token of the bitmaps' first bit.
  u32 first_tile_;
  u32 end_tile_;
  u32 warp_sums_[kWarps];
};

}  // namespace srt::sampler
