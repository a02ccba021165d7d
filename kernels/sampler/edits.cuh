// The table of edits: which tokens the bias and the penalties change, and how.
//
// A bitmap says which tokens they change. The n-th set bit owns the n-th entry, which says how.
// Penalties that treat all those tokens alike need no entries. The entries take what shared memory
// the launch has given, and a row that needs more is read in windows of tiles.
#pragma once

#include "core/verify_params.hpp"
#include "device/slices.cuh"
#include "sampler/lists.cuh"

namespace srt::sampler {

/// An entry holds a token's history, or for a biased token, its new value. The values are offset so
/// that only NaNs would take the codes of histories, and those above kLastValue.
namespace entry {

constexpr u32 kCountMask = (1U << 21) - 1;  ///< Times in the output.
constexpr u32 kInPrompt = 1U << 21;
constexpr u32 kFirstValue = 1U << 22;
constexpr u32 kLastValue = minus_infinity_word(Dtype::f32) + kFirstValue;
static_assert(kMostOutputTokens + kMostNodes <= kCountMask);

inline bool has_value(u32 entry) { return entry >= kFirstValue; }
inline float value(u32 entry) { return float_of(entry - kFirstValue); }
inline u32 of_value(float x) { return (isnan(x) ? ~0U >> 1 : bits_of(x)) + kFirstValue; }

}  // namespace entry

/// What a row's table has to be made from.
struct EditPlan {
  /// Lists with more ids than this are divided among the blocks of a cluster, which then merge
  /// their tables. Tuned on an H100.
  static constexpr u32 kMostUndivided = 16384;

  EditPlan() = default;

  explicit EditPlan(const Preparation& preparation) : listed(0) {
    u32 ids = 0;
#pragma unroll
    for (u32 i = 0; i < kListKinds; ++i) {
      listed |= preparation.lists[i].size != 0 ? 1U << i : 0;
      ids += min(preparation.lists[i].size, kMostUndivided + 1);
    }
    divided = cluster::size() > 1 && ids > kMostUndivided;

    const Penalties penalties = Config::kPenalties ? preparation.penalties : Penalties::none();
    const u32 bias = Config::kLogitBias ? listed & bit_of(ListKind::bias) : 0;
    const u32 prompt = penalties.read_prompt() ? listed & bit_of(ListKind::prompt) : 0;
    const u32 output =
        penalties.read_output() ? listed & ~bit_of(ListKind::bias) & ~bit_of(ListKind::prompt) : 0;
    const bool has_prompt = prompt != 0 || preparation.prompt_words != 0;
    marked = bias | prompt | output;
    has_bias = bias != 0;
    has_output = output != 0;
    has_history = has_prompt || has_output;
    const bool tells_apart = penalties.frequency != 0 || (penalties.presence != 0 && has_prompt);
    counted = has_bias ? prompt | output : tells_apart ? output : 0;
  }

  bool has_entries() const { return has_bias || counted != 0; }

  // Each has a bit for each kind of list.
  u32 listed;   ///< Those that are checked for bad ids.
  u32 marked;   ///< Those whose tokens are edited.
  u32 counted;  ///< Those that the entries record.
  bool has_bias;
  bool has_output;
  bool has_history;
  bool divided;
};

/// Lives in shared memory, but for its entries, which follow all that the kernel declares. Its
/// functions that change it are for the whole cluster, and leave the same table in every block.
class alignas(16) EditTable {
 public:
  /// Whether the bitmap spans the vocabulary. It then serves every window.
  static constexpr bool kMarksOnce = kShape.window_tiles() == kTiles;

  /// A barrier must follow.
  void clear() {
    auto* vectors = reinterpret_cast<uint4*>(bitmap_);
#pragma unroll
    for (u32 i = 0; i < kVectors; i += kThreads) {
      if (i + threadIdx.x < kVectors) vectors[i + threadIdx.x] = {0, 0, 0, 0};
    }
  }

  /// Sets the bits of a cleared bitmap, from `first_tile` on. It ends with a barrier.
  void mark(const Preparation& preparation, const EditPlan& plan, u32 first_tile) {
    const u32 first = kMarksOnce ? 0 : first_tile * kTileTokens;
    bool bad = false;
    for_each_chunk(preparation, plan.listed, plan.divided, Direction::forwards,
                   [&](ListKind kind, const Chunk& chunk) {
                     if (Config::kPenalties && kind == ListKind::counts) {
                       bad |= mark_counted(chunk, first);
                     } else {
                       bad |= mark_ids(chunk, first, (plan.marked & bit_of(kind)) != 0,
                                       preparation.list(kind).size);
                     }
                   });
    if (bad) atomicOr(&bitmap_[kWords], 1U);
    if constexpr (Config::kPenalties) {
      const u32 end = min(preparation.prompt_words, first / 32 + kWords);
#pragma unroll 4
      for (u32 word = first / 32 + threadIdx.x; word < end; word += kThreads)
        atomicOr(&bitmap_[word - first / 32], ptx::load(preparation.prompt_mask + word));
    }
    if (plan.divided) {
      const cluster::Slices slices(bitmap_, kVectors);
      slices.reduce([](u32 a, u32 b) { return a | b; });
      slices.gather();
    } else {
      __syncthreads();
    }
  }

  /// Covers a row that has no lists, and nothing of any other. For one thread, as is the next, and
  /// a barrier must follow.
  void start_row(const EditPlan& plan) {
    first_tile_ = 0;
    end_tile_ = plan.listed != 0 || plan.has_history ? 0 : kTiles;
  }

  void start_window(u32 first_tile, const EditPlan& plan) {
    first_tile_ = first_tile;
    end_tile_ = plan.has_bias || plan.has_history ? min(first_tile + kShape.window_tiles(), kTiles)
                                                  : kTiles;
    entry_step_ = plan.has_entries() ? 1 : 0;
    entries()[0] = plan.has_output ? 1 : 0;  // Tokens with no entries of their own share this one.
  }

  /// Gives each bit a zeroed entry, and ends the window before the tile that would take more than
  /// `most`, which is a multiple of four. Returns how many vectors they take. It ends with a
  /// barrier.
  u32 number_entries(u32 first_tile, u32 most) {
    constexpr u32 kEach = divide_up(kSpans, kThreads) | 1;  // Odd, to use every bank.
    const u32 skipped = kMarksOnce ? first_tile * kTileSpans : 0;
    const u32 first = threadIdx.x * kEach;
    u32 counts[kEach];
    u32 own = 0;
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) {
      counts[i] = first + i - skipped < kSpans - skipped ? __popcll(span(first + i)) : 0;
      own += counts[i];
    }
    const block::Sums<u32> sums = block::scan(own, warp_counts_);
    u32 before = sums.before;
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) {
      if (first + i < kSpans) before_[first + i] = static_cast<u16>(before);
      if (before <= most && before + counts[i] > most)
        end_tile_ = first_tile + (first + i - skipped) / kTileSpans;
      before += counts[i];
    }
    const u32 vectors = divide_up(min(sums.total, most), 4U);
#pragma unroll 1
    for (u32 i = threadIdx.x; i < vectors; i += kThreads)
      reinterpret_cast<uint4*>(entries())[i] = {0, 0, 0, 0};
    __syncthreads();
    return vectors;
  }

  /// Records the history in the entries, or if the lists are divided, this block's part of it.
  void count(const Preparation& preparation, const EditPlan& plan) {
    const Span window = tokens();
    for_each_chunk(preparation, plan.counted, plan.divided, Direction::backwards,
                   [&](ListKind kind, const Chunk& chunk) { count(kind, chunk, window); });
  }

  static u32 merged(u32 entry, u32 other) {
    return (entry | (other & entry::kInPrompt)) + (other & entry::kCountMask);
  }

  bool covers(u32 tile) const { return tile >= first_tile_ && tile < end_tile_; }
  bool has_window() const { return end_tile_ != 0; }
  u32 end_tile() const { return end_tile_; }
  bool saw_bad_id() const { return bitmap_[kWords] != 0; }

  /// Those of the window.
  Span tokens() const {
    return {first_tile_ * kTileTokens,
            min(end_tile_ * kTileTokens, kVocab) - first_tile_ * kTileTokens};
  }

  static u32* entries() {
    return &ptx::dynamic_shared<u32>() + kShape.declared_bytes(true) / sizeof(u32);
  }

  /// How many words there are from `entries` on.
  static u32 room() { return (ptx::dynamic_shared_bytes() - kShape.declared_bytes(true)) / 4; }

  // The tokens that the rest take lie in the window.

  /// A bit for each token from this one to the next multiple of 32, set if it is edited. The window
  /// of a row with no edits may be longer than the bitmap.
  u32 edited_from(u32 token) const {
    const u32 word = offset_of(token) / 32;
    return bitmap_[kMarksOnce ? word : min(word, kWords - 1)] >> token % 32;
  }

  /// Of the entry of the first edited token at or after this one.
  u32 index_of(u32 token) const {
    const u32 offset = offset_of(token);
    return before_[offset / 64] + __popcll(span(offset / 64) & ((1ULL << offset % 64) - 1));
  }

  /// From one token's entry to the next one's: 0 if they share one.
  u32 entry_step() const { return entry_step_; }

 private:
  static constexpr u32 kTileSpans = kTileTokens / 64;
  static constexpr u32 kSpans = greater(kShape.window_tiles() * kTileSpans, 2U);
  static constexpr u32 kWords = 2 * kSpans;
  static constexpr u32 kVectors = kWords / 4 + 1;

  u32 offset_of(u32 token) const { return kMarksOnce ? token : token - first_tile_ * kTileTokens; }
  u64 span(u32 index) const { return reinterpret_cast<const u64*>(bitmap_)[index]; }

  /// Returns whether an id is out of range, as does the next for a count.
  bool mark_ids(const Chunk& chunk, u32 first, bool matters, u32 list_size) {
    // In a long history most ids are repeats, and atomics on the commonest ones would queue.
    const bool looks_first = list_size > 8192;
    const u32 tokens = matters ? min(kVocab - first, kWords * 32) : 0;
    bool bad = false;
    u32 seen[Chunk::kEach];
#pragma unroll
    for (u32 i = 0; i < Chunk::kEach; ++i) {
      const u32 offset = chunk.elements[i] - first;
      bad |= chunk.elements[i] + 1 > kVocab;
      seen[i] = offset >= tokens ? ~0U : looks_first ? ptx::peek(bitmap_[offset / 32]) : 0;
    }
#pragma unroll
    for (u32 i = 0; i < Chunk::kEach; ++i) {
      const u32 offset = chunk.elements[i] - first;
      if ((seen[i] & 1U << offset % 32) == 0) atomicOr(&bitmap_[offset / 32], 1U << offset % 32);
    }
    return bad;
  }

  bool mark_counted(const Chunk& chunk, u32 first) {
    bool bad = false;
    u32 own = 0;
#pragma unroll
    for (u32 i = 0; i < Chunk::kEach; ++i) {
      bad |= chunk.elements[i] > kMostOutputTokens;
      const u32 bits = __ballot_sync(warp::kAll, chunk.elements[i] - 1 < kMostOutputTokens);
      own = warp::lane() == i ? bits : own;
    }
    const u32 word = (chunk.start - first) / 32 + warp::lane();
    if (own != 0 && word < kWords) atomicOr(&bitmap_[word], own);
    return bad;
  }

  void count(ListKind kind, const Chunk& chunk, Span window) {
    constexpr u32 kNowhere = ~0U;
    const bool dense = kind == ListKind::counts;
    u32 indices[Chunk::kEach];
#pragma unroll
    for (u32 i = 0; i < Chunk::kEach; ++i) {
      const u32 element = chunk.elements[i];
      const u32 token = !dense ? element : element - 1 < kMostOutputTokens ? chunk.place(i) : ~0U;
      const u32 index = index_of(window.holds(token) ? token : window.start);
      indices[i] = window.holds(token) ? index : kNowhere;
    }
    const auto for_each = [&](auto visit) {
#pragma unroll
      for (u32 i = 0; i < Chunk::kEach; ++i) {
        if (indices[i] != kNowhere) visit(entries() + indices[i], chunk.elements[i]);
      }
    };
    if (Config::kLogitBias && kind == ListKind::prompt) {
      for_each([](u32* at, u32) { atomicOr(at, entry::kInPrompt); });
    } else if (dense) {
      for_each([](u32* at, u32 count) { atomicAdd(at, count); });
    } else {  // The hardware adds the ones of a warp together.
      for_each([](u32* at, u32) { atomicAdd(at, 1U); });
    }
  }

  /// A bit for each token from the first window's start or this one's, then a word for a bad id.
  u32 bitmap_[4 * kVectors];
  u16 before_[kSpans];  ///< The entries before each span of 64 tokens.
  u32 warp_counts_[kWarps];
  u32 first_tile_;
  u32 end_tile_;
  u32 entry_step_;
};

}  // namespace srt::sampler
