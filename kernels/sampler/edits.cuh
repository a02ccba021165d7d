// The window of the table of edits, and its entries. edit_plan.cuh describes the table.
#pragma once

#include "sampler/marks.cuh"

namespace srt::sampler {

/// Lives in shared memory. Its functions that change it are for the whole cluster, and leave the
/// same table in every block.
class EditTable {
 public:
  /// Covers a row that has no lists, and nothing of any other. For one thread, and a barrier must
  /// follow.
  void start_row(const Preparation& preparation, bool has_bans, bool has_repeats) {
    const EditPlan plan(preparation, has_bans, has_repeats);
    plan_ = plan;
    first_marked_ = first_tile_ = 0;
    end_tile_ = plan.has_lists || plan.changes_row() ? 0 : kTiles;
  }

  /// Moves the window to start at `first_tile`, and returns whether it has entries to fill. A
  /// barrier must come before this, and after the window's last step.
  bool move_to(const Preparation& preparation, const Bans& bans, u32 first_tile) {
    const bool again = warp::uniform(has_window());
    const bool marks_once = warp::uniform(plan_.marks_once());
    const u32 first_marked = marks_once ? 0 : first_tile * kTileTokens;
    if (again) cluster::sync();  // No thread still reads the table.
    if (again && !marks_once) {
      Marks::clear(0);
      __syncthreads();
    }
    if (!again || !marks_once) Marks::set(preparation, bans, plan_, first_marked);

    u32 tiles = min(plan_.tiles, kTiles - first_tile);
    if (clears_words()) {
      first_marked_ = first_marked;
      first_tile_ = first_tile;
      end_tile_ = plan_.changes_row() ? first_tile + tiles : kTiles;
    }
    if (!warp::uniform(plan_.has_entries())) return false;
    const u32 skipped = first_tile - first_marked / kTileTokens;
#pragma unroll 1
    while (number_entries({skipped, tiles}) > warp::uniform(entry_room()))
      tiles = shorten_window({skipped, tiles});
    return true;
  }

  /// Counts the output's tokens in their entries, and puts each bias in its own.
  void record(const Preparation& preparation) const {
    const bool has_counts = Config::kPenalties && plan_.has_counts;
    const u32 kinds = (has_counts ? bit_of(ListKind::output) | bit_of(ListKind::drafts) : 0) |
                      (Config::kLogitBias && !Marks::bias_repeats() ? bit_of(ListKind::bias) : 0);
    const Span window = tokens();
    const u32 spare = Marks::spare();
    for_each_part(preparation, kinds, [&](const ListPart& part) {
      const Finder found = finder(part.kind);
      part.for_each_chunk([&](u32 start, const Chunk& chunk) {
        u32 own[Chunk::kEach];
#pragma unroll
        for (u32 i = 0; i < Chunk::kEach; ++i) {
          const bool held = window.holds(chunk.words[i]);
          const u32 entry = found.entry_of(held ? chunk.words[i] : window.start);
          own[i] = held ? entry : spare;
        }
        if (!Config::kPenalties || (Config::kLogitBias && part.kind == ListKind::bias)) {
          record_biases(preparation, start, own);
        } else {  // The hardware adds the ones of a warp together.
#pragma unroll
          for (const u32 entry : own) atomicAdd(&edit_word(entry), 1U);
        }
      });
    });
  }

  /// Adds up the blocks' counts, their biased entries, or both, if the blocks have divided those.
  void merge(bool counts, bool biases) const {
    counts = counts && plan_.has_counts;
    if (!warp::uniform(counts || biases)) return;
    const u32 both = plan_.has_repeats() ? plan_.rank_of(plan_.repeated) : entries_;
    const u32 counted = plan_.biased != 0 ? plan_.rank_of(plan_.biased) : both;
    const u32 start = counts ? 0 : (counted + EditPlan::kGap) & ~3U;
    cluster::merge(&edit_word(plan_.entries + start),
                   (biases ? both + EditPlan::kGap : counted) - start,
                   [](u32 a, u32 b) { return a + b; });
  }

  /// Gives each token that would continue a repeat the highest cost of any. Costs are not negative,
  /// so their bits order as they do.
  void record_repeats() const {
    const u32 first = plan_.rank_of(plan_.repeated);
    if (warp::uniform(first == entries_)) return;
    const Span window = tokens();
    const Finder found = finder_of(plan_.repeated, EditPlan::kGaps);
    const Repeats repeats;
    const u32 highest = bits_of(repeats.highest_cost());
    repeats.for_each(true, [&](u32 token, u32 place) {
      if (!window.holds(token)) return;
      u32& entry = edit_word(found.entry_of(token));
      if (ptx::peek(entry) < highest) atomicMax(&entry, bits_of(repeats.cost_at(place)));
    });
    if (Config::kDry && warp::uniform(HistoryReader::get().history().breakers.size != 0)) {
      __syncthreads();
      HistoryReader::get().for_each_breaker([&](u32 id) {
        if (!window.holds(id) || (edit_word(found.words + id / 32) >> id % 32 & 1) == 0) return;
        u32& entry = edit_word(found.entry_of(id));
        if (ptx::peek(entry) != kInfinityBits) atomicExch(&entry, 0U);  // A ban stays.
      });
    }
    if (!warp::uniform(repeats.is_divided())) return;
    const u32 start = (first + EditPlan::kGaps) & ~3U;
    cluster::merge(&edit_word(plan_.entries + start), entries_ + EditPlan::kGaps - start,
                   [](u32 a, u32 b) { return max(a, b); });
  }

  const EditPlan& plan() const { return plan_; }
  bool covers(u32 tile) const { return tile >= first_tile_ && tile < end_tile_; }
  bool has_window() const { return end_tile_ != 0; }
  u32 end_tile() const { return end_tile_; }

  /// From the start of the bitmaps.
  u32 offset_of(u32 token) const { return token - first_marked_; }

  /// Those of the window.
  Span tokens() const {
    return {first_tile_ * kTileTokens,
            min(end_tile_ * kTileTokens, kVocab) - first_tile_ * kTileTokens};
  }

  /// Finds the entries of one bitmap.
  struct Finder {
    /// The place for the first token from this one on that has its bit. It lies in the window.
    u32 entry_of(u32 token) const {
      const u32 word = token / 32;
      return entries + edit_half(ranks + word) +
             __popc(edit_word(words + word) & ~(~0U << token % 32));
    }

    u32 words;  ///< Where the bitmap would start if it began at token 0, as is the next.
    u32 ranks;
    u32 entries;
  };

  /// For ListKind::bias, or else for the output.
  Finder finder(ListKind kind) const {
    const bool is_bias = kind == ListKind::bias;
    return finder_of(is_bias ? plan_.biased : plan_.output, is_bias ? EditPlan::kGap : 0);
  }

  /// `gaps` is how many words lie unused before the bitmap's entries.
  Finder finder_of(u32 bitmap, u32 gaps) const {
    const u32 words = bitmap - first_marked_ / 32;
    return {words, plan_.ranks + words, plan_.entries + gaps};
  }

 private:
  static constexpr u32 kTileVectors = EditPlan::kTileWords / 4;

  u32 entry_room() const { return edit_room() - plan_.entries - EditPlan::kGaps; }

  /// Ranks the words of these tiles of each bitmap, and zeroes their entries. Returns how many
  /// those are. It ends with a barrier.
  u32 number_entries(Span tiles) {
    const u32 bitmap_vectors = plan_.tiles * kTileVectors;
    const u32 count = (plan_.marked_end - plan_.ranked) / 4;
    const u32 each = divide_up(count, kThreads) | 1;  // Odd, to use every bank.
    const u32 end = min((threadIdx.x + 1) * each, count);
    const auto* vectors = reinterpret_cast<const uint4*>(edit_words() + plan_.ranked);
    const auto holds = [&](u32 i) {
      const u32 within = min(i, i - bitmap_vectors);
      return tiles.holds((kRepeats ? min(within, within - bitmap_vectors) : within) / kTileVectors);
    };
    u32 own = 0;
#pragma unroll 1
    for (u32 i = threadIdx.x * each; i < end; ++i) {
      const uint4 bits = vectors[i];
      if (holds(i)) own += __popc(bits.x) + __popc(bits.y) + __popc(bits.z) + __popc(bits.w);
    }
    const block::Sums<u32> sums = block::scan(own, warp_sums_);
    auto* ranks = reinterpret_cast<uint2*>(&plan_.rank_of(plan_.ranked));
    u32 rank = sums.before;
#pragma unroll 1
    for (u32 i = threadIdx.x * each; i < end; ++i) {
      const uint4 bits = vectors[i];
      const u32 second = rank + __popc(bits.x);
      const u32 third = second + __popc(bits.y);
      const u32 fourth = third + __popc(bits.z);
      ranks[i] = {__byte_perm(rank, second, 0x5410), __byte_perm(third, fourth, 0x5410)};
      if (holds(i)) rank = fourth + __popc(bits.w);
    }
    if (clears_words()) entries_ = sums.total;
    zero_edit_words({plan_.entries, min(sums.total, entry_room()) + EditPlan::kGaps});
    __syncthreads();
    return sums.total;
  }

  /// Ends the window before the first of these tiles whose entries do not fit, and returns how many
  /// tiles it then has. Ranks wrap around, but their differences are right up to that tile.
  u32 shorten_window(Span tiles) {
#pragma unroll 1
    for (u32 length = threadIdx.x + 1; length <= tiles.length; length += kThreads) {
      u32 entries = 0;
#pragma unroll 1
      for (u32 word = plan_.ranked + tiles.start * EditPlan::kTileWords;
           word < plan_.marked_end && length < tiles.length;
           word += plan_.tiles * EditPlan::kTileWords) {
        entries += static_cast<u16>(plan_.rank_of(word + length * EditPlan::kTileWords) -
                                    plan_.rank_of(word));
      }
      if (length == tiles.length || entries > entry_room())
        atomicMin(&end_tile_, first_tile_ + length - 1);
    }
    __syncthreads();
    return end_tile_ - first_tile_;
  }

  static void record_biases(const Preparation& preparation, u32 start,
                            const u32 (&entries)[Chunk::kEach]) {
    const u32 last = preparation.list(ListKind::bias).size - 1;
    const auto copy = [&](const auto* values) {
      float biases[Chunk::kEach];
      prefetch_element({values, last + 1, sizeof(*values) == 8},
                       start + (kThreads + warp::lane()) * Chunk::kEach);
#pragma unroll
      for (u32 i = 0; i < Chunk::kEach; ++i)
        biases[i] = ptx::load(values + min(start + i * warp::kLanes + warp::lane(), last));
#pragma unroll
      for (u32 i = 0; i < Chunk::kEach; ++i) atomicExch(&edit_word(entries[i]), bits_of(biases[i]));
    };
    preparation.wide_bias ? copy(static_cast<const double*>(preparation.bias_values))
                          : copy(static_cast<const float*>(preparation.bias_values));
  }

  EditPlan plan_;
  u32 first_marked_;  ///< The token of the bitmaps' first bit.
  u32 first_tile_;
  u32 end_tile_;
  u32 entries_;  ///< How many the window has.
  u32 warp_sums_[kWarps];
};

}  // namespace srt::sampler
