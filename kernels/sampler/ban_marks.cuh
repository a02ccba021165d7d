// Setting the bitmap of the tokens that a row's bans keep out. Each block reads the whole lists.
#pragma once

#include "sampler/edit_plan.cuh"
#include "sampler/history.cuh"

namespace srt::sampler {

class BanMarks {
 public:
  /// For a zeroed bitmap of these tokens, at a place in the table of edits.
  BanMarks(u32 bitmap, Span tokens) : bitmap_(bitmap), tokens_(tokens) {}

  /// Returns whether the ids that this thread has read are valid. For the whole block, and a
  /// barrier must follow.
  bool set(const Bans& bans, const Preparation& preparation) {
    if (warp::uniform(bans.allowed.size != 0)) {
      if (warp::uniform(__syncthreads_or(mark_all(bans.allowed))) != 0) invert();
    }
    mark_all(bans.banned);
    if (Config::kPenalties && warp::uniform(bans.words != 0)) {
      // A window takes the start off the preparation's lists.
      const IdList* whole = Config::kPenaltyLastN ? HistoryReader::get().history().parts : nullptr;
      const IdList output =
          without_last_padding(Config::kPenaltyLastN ? whole[1] : preparation.whole_output());
      const IdList& drafts = Config::kPenaltyLastN ? whole[2] : preparation.list(ListKind::drafts);
#pragma unroll 1
      for (u32 word = threadIdx.x; word < bans.words; word += kThreads)
        mark(bans.ending_of(word, output, drafts));
    }
    return valid_;
  }

 private:
  void mark(i32 id) {
    valid_ = valid_ && static_cast<u32>(id) + 1 <= kVocab;
    if (tokens_.holds(id)) atomicOr(&edit_word(bitmap_ + (id - tokens_.start) / 32), 1U << id % 32);
  }

  /// Returns whether this thread has read anything but padding.
  bool mark_all(IdList list) {
    bool any = false;
    for_each_id(list, [&](u32 id) {
      any = any || id != ~0U;
      mark(id);
    });
    return any;
  }

  void invert() const {
#pragma unroll 1
    for (u32 word = threadIdx.x; 32 * word < tokens_.length; word += kThreads)
      edit_word(bitmap_ + word) ^= ~0U;
    __syncthreads();
  }

  /// So that no word has far to look for the output's last token. For a whole warp.
  static IdList without_last_padding(IdList list) {
    constexpr u32 kEach = 8;  // Loads in flight.
    list.size = warp::uniform(list.size);
#pragma unroll 1
    while (list.size != 0) {
      u32 padding = kEach * warp::kLanes;
#pragma unroll
      for (u32 i = 0; i < kEach; ++i) {
        const u32 back = i * warp::kLanes + warp::lane();
        if (back < list.size && list[list.size - 1 - back] != IdList::kPadding)
          padding = min(padding, back);
      }
      padding = warp::min(padding);
      list.size -= min(padding, list.size);
      if (padding < kEach * warp::kLanes) break;
    }
    return list;
  }

  u32 bitmap_;
  Span tokens_;
  bool valid_ = true;
};

}  // namespace srt::sampler
