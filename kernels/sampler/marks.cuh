// Setting the bitmaps of the table of edits from a row's lists, and checking their ids.
#pragma once

#include "device/merge.cuh"
#include "sampler/ban_marks.cuh"
#include "sampler/repeats.cuh"

namespace srt::sampler {

/// Whether an element of `output_counts` counts.
inline bool is_count(u32 element) { return element - 1 < kMostOutputTokens; }

/// Zeroes whole vectors of the table. It is left to the threads from `first_thread` on.
inline void zero_edit_words(Span words, u32 first_thread = 0) {
  auto* vectors = reinterpret_cast<uint4*>(edit_words() + words.start);
#pragma unroll 1
  for (u32 i = threadIdx.x - first_thread; 4 * i < words.length; i += kThreads - first_thread)
    vectors[i] = {0, 0, 0, 0};
}

class Marks {
 public:
  /// Makes way for any row's bitmaps. It is left to the threads from `first_thread` on, and a
  /// barrier must follow.
  static void clear(u32 first_thread) {
    constexpr u32 kBitmaps = (Config::kLogitBias ? 1 : 0) + (Config::kPenalties ? 2 : 0) +
                             (Config::kBans ? 1 : 0) + (kRepeats ? 1 : 0);
    constexpr u32 kWords = EditPlan::kFirstBitmap + kBitmaps * kTiles * EditPlan::kTileWords;
    if (threadIdx.x >= first_thread) zero_edit_words({0, min(kWords, edit_room())}, first_thread);
  }

  /// Sets the bits for the tokens from `first` on. For the whole cluster, once after each `clear`.
  /// It leaves the same bitmaps in every block, and ends with a barrier.
  static void set(const Preparation& preparation, const Bans& bans, const EditPlan& plan,
                  u32 first) {
    const u32 tokens = min(kVocab - first, plan.tiles * kTileTokens);
    u32 flags = 0;
    if (Config::kBans && warp::uniform(plan.barred != 0))
      flags = BanMarks(plan.barred, {first, tokens}).set(bans, preparation) ? 0 : kBadId;
    constexpr u32 kKinds = Config::kLogitBias || Config::kPenalties ? (1U << kListKinds) - 1 : 0;
    for_each_part(preparation, kKinds, [&](const ListPart& part) {
      const u32 bitmap = plan.bitmap_for(part.kind);
      const Span marked{first, bitmap != 0 ? tokens : 0};
      part.for_each_chunk([&](u32 start, const Chunk& chunk) {
        flags |= Config::kPenalties && part.kind == ListKind::counts
                     ? set_counted(bitmap, marked, start, chunk)
                     : set_ids(bitmap, marked, part, chunk);
      });
    });
    const bool has_repeats = kRepeats && warp::uniform(plan.has_repeats());
    if (has_repeats) flags |= set_repeated(plan.repeated, {first, tokens});
    if (flags != 0) atomicOr(&edit_word(EditPlan::kFlags), flags);

    if constexpr (Config::kPenalties) set_prompt_mask(preparation, plan.seen, {first, tokens});

    const auto kind = static_cast<ListKind>(min(warp::lane(), kListKinds - 1));
    const bool divides_repeats = has_repeats && Repeats().is_divided();
    if (Config::kPenalties &&
        __any_sync(warp::kAll, divides_repeats || is_divided(preparation, kind))) {
      const u32 end = plan.biased != 0 && !divides_repeats ? plan.biased : plan.marked_end;
      cluster::merge(&edit_word(EditPlan::kFlags), end - EditPlan::kFlags,
                     [](u32 a, u32 b) { return a | b; });
    } else {
      __syncthreads();
    }
  }

  static bool saw_bad_id() { return (edit_word(EditPlan::kFlags) & kBadId) != 0; }

  /// Whether some token of the bitmaps has more than one bias.
  static bool bias_repeats() { return (edit_word(EditPlan::kFlags) & kBiasRepeats) != 0; }

  /// The place of a word whose value means nothing. An atomic on it costs less than a branch.
  static u32 spare() { return warp::lane(); }

 private:
  static constexpr u32 kBadId = 1;
  static constexpr u32 kBiasRepeats = 2;

  /// Returns flags, as do the next two.
  static u32 set_repeated(u32 bitmap, Span tokens) {
    bool valid = Repeats().for_each(false, [&](u32 token, u32 /*place*/) {
      if (tokens.holds(token))
        atomicOr(&edit_word(bitmap + (token - tokens.start) / 32), 1U << token % 32);
    });
    if constexpr (Config::kDry)
      HistoryReader::get().for_each_breaker([&](u32 id) { valid = valid && id + 1 <= kVocab; });
    return valid ? 0 : kBadId;
  }

  static u32 set_ids(u32 bitmap, Span tokens, const ListPart& part, const Chunk& chunk) {
    u32 largest = 0;
    u32 words[Chunk::kEach];
#pragma unroll
    for (u32 i = 0; i < Chunk::kEach; ++i) {
      const u32 offset = chunk.words[i] - tokens.start;
      largest = max(largest, chunk.words[i] + 1);
      words[i] = offset < tokens.length ? bitmap + offset / 32 : spare();
    }
    const auto bit = [&](u32 i) { return __funnelshift_l(0, 1, chunk.words[i]); };
    const bool is_bias = !Config::kPenalties || (Config::kLogitBias && part.kind == ListKind::bias);
    if (is_bias) {
      u32 repeats = 0;
#pragma unroll
      for (u32 i = 0; i < Chunk::kEach; ++i)
        repeats |= atomicOr(&edit_word(words[i]), bit(i)) & (words[i] != spare() ? bit(i) : 0);
      return (largest > kVocab ? kBadId : 0) | (repeats != 0 ? kBiasRepeats : 0);
    }
    // In a long history most ids are repeats, and atomics on the commonest ones would queue.
    if (part.list.size > 8192) {
#pragma unroll
      for (u32 i = 0; i < Chunk::kEach; ++i)
        words[i] = (bit(i) & ~ptx::peek(edit_word(words[i]))) != 0 ? words[i] : spare();
    }
#pragma unroll
    for (u32 i = 0; i < Chunk::kEach; ++i) atomicOr(&edit_word(words[i]), bit(i));
    return largest > kVocab ? kBadId : 0;
  }

  static u32 set_counted(u32 bitmap, Span tokens, u32 start, const Chunk& chunk) {
    u32 largest = 0;
    u32 own = 0;
#pragma unroll
    for (u32 i = 0; i < Chunk::kEach; ++i) {
      largest = max(largest, chunk.words[i]);
      const u32 bits = __ballot_sync(warp::kAll, is_count(chunk.words[i]));
      own = warp::lane() == i ? bits : own;
    }
    const u32 offset = start + 32 * warp::lane() - tokens.start;
    if (own != 0 && offset < tokens.length) atomicOr(&edit_word(bitmap + offset / 32), own);
    return largest > kMostOutputTokens ? kBadId : 0;
  }

  static void set_prompt_mask(const Preparation& preparation, u32 bitmap, Span tokens) {
    const u32* mask = preparation.prompt_mask;
    const u32 first = tokens.start / 32;
    const u32 end = min(preparation.prompt_words, first + divide_up(tokens.length, 32U));
#pragma unroll 4
    for (u32 word = first + threadIdx.x; word < end; word += kThreads)
      atomicOr(&edit_word(bitmap + word - first), ptx::load(mask + word));
  }
};

}  // namespace srt::sampler
