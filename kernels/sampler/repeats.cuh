// Finding the tokens that would continue a repeat of the history's ending, for DRY and the ban on
// repeated n-grams. src/cpu/history.cpp has the twin.
#pragma once

#include "sampler/history.cuh"

namespace srt::sampler {

/// For a row whose HistoryReader is prepared.
class Repeats {
 public:
  Repeats() : history_(HistoryReader::get().history()), ending_(HistoryReader::get().ending()) {}

  /// Whether the blocks of a cluster divide the history, and so must merge what they find.
  bool is_divided() const { return cluster::size() > 1 && history_.size() > 16384; }

  /// Calls visit(token, place) for each of this warp's places that ends a repeat which costs the
  /// token something. The token may be any id. Returns whether the ids that this thread has read
  /// are valid. For a whole warp.
  template <class Visit>
  bool for_each(Visit visit) const {
    const u32 shortest = history_.shortest_repeat(ending_);
    const bool possible = shortest <= ending_.size;
    const u32 last = ending_.ids[0];
    const u32 before_last = ending_.ids[1];
    const u32 warps = is_divided() ? kWarps * cluster::size() : kWarps;
    const u32 own = (warp::index() + kWarps * cluster::rank()) & (warps - 1);
    u32 largest = 0;
    u32 offset = 0;
#pragma unroll 1
    for (u32 part = 0; part < History::kParts; offset += history_.parts[part++].size) {
      const IdList given = history_.parts[part];
      const IdList list{given.ids, warp::uniform(given.size), warp::uniform(u32{given.wide}) != 0};
      const u32 span = Chunk::span(list.wide);
      if (own * span >= list.size) continue;
      const ListPart chunks{ListKind::output, list, own * span, warp::uniform(warps * span)};
      chunks.for_each_chunk([&](u32 start, const Chunk& chunk) {
        // The last two ids rule out most places. What comes before the chunk is not known here.
        u32 bits = 0;
        u32 carry = 1;
#pragma unroll
        for (u32 i = 0; i < Chunk::kEach; ++i) {
          const u32 id = chunk.words[i];
          largest = max(largest, id + 1);
          const u32 leads = __ballot_sync(warp::kAll, id == before_last || id == ~0U);
          const bool follows = shortest < 2 || ((leads << 1 | carry) >> warp::lane() & 1) != 0;
          bits |= (shortest == 0 ? id != ~0U : id == last && follows) ? 1U << i : 0;
          carry = leads >> 31;
        }
#pragma unroll 1
        for (bits = possible ? bits : 0; __any_sync(warp::kAll, bits != 0); bits &= bits - 1) {
          const u32 place = offset + start + (__ffs(bits) - 1) * warp::kLanes + warp::lane();
          if (bits != 0 && history_.repeat_at(place, ending_, shortest) == shortest)
            visit(static_cast<u32>(shortest == 0 ? history_[place] : history_.id_after(place)),
                  place);
        }
      });
    }
    return largest <= kVocab;
  }

  float cost_at(u32 place) const {
    return history_.cost_of(history_.repeat_at(place, ending_, history_.longest_repeat(ending_)),
                            ending_);
  }

  float highest_cost() const { return history_.cost_of(history_.longest_repeat(ending_), ending_); }

 private:
  const History& history_;
  const Ending& ending_;
};

}  // namespace srt::sampler
