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
  /// are valid. `again` says that the warp has done this before, which may save reading them. For a
  /// whole warp.
  template <class Visit>
  bool for_each(bool again, Visit visit) const {
    HistoryReader::Queue& queue = HistoryReader::get().queue();
    const u32 shortest = warp::uniform(history_.shortest_repeat(ending_));
    const auto visit_queue = [&](u32 size) {
      __syncwarp();
#pragma unroll 1
      for (u32 first = 0; first < size; first += warp::kLanes) {
        const u32 place = first + warp::lane() < size ? queue.places[first + warp::lane()] : ~0U;
        if (place != ~0U && history_.repeat_at(place, ending_, shortest) == shortest)
          visit(static_cast<u32>(shortest == 0 ? history_[place] : history_.id_after(place)),
                place);
      }
      __syncwarp();
    };
    u32 size = again ? warp::uniform(queue.size) : 0;
    u32 largest = 0;
    if (!again || !warp::uniform(queue.is_whole)) {
      bool is_whole = true;
      size = 0;
      for_each_chunk([&](u32 start, const Chunk& chunk) {
#pragma unroll
        for (const u32 id : chunk.words) largest = max(largest, id + 1);
        u32 bits = shortest <= ending_.size ? may_end_repeat(chunk, shortest) : 0;
#pragma unroll 1
        for (u32 lanes; (lanes = __ballot_sync(warp::kAll, bits != 0)) != 0; bits &= bits - 1) {
          if (size + __popc(lanes) > kShape.queued_places()) {
            visit_queue(size);
            size = 0;
            is_whole = false;
          }
          if (bits != 0) {
            queue.places[size + __popc(lanes & ~(~0U << warp::lane()))] =
                start + (__ffs(bits) - 1) * warp::kLanes + warp::lane();
          }
          size += __popc(lanes);
        }
      });
      __syncwarp();
      if (warp::lane() == 0) queue.size = size, queue.is_whole = is_whole;
    }
    visit_queue(size);
    return largest <= kVocab;
  }

  float cost_at(u32 place) const {
    return history_.cost_of(history_.repeat_at(place, ending_, history_.longest_repeat(ending_)),
                            ending_);
  }

  float highest_cost() const { return history_.cost_of(history_.longest_repeat(ending_), ending_); }

 private:
  /// Calls visit(place, chunk) for the chunks of the history that fall to this warp.
  template <class Visit>
  void for_each_chunk(Visit visit) const {
    const u32 warps = is_divided() ? kWarps * cluster::size() : kWarps;
    const u32 own = (warp::index() + kWarps * cluster::rank()) & (warps - 1);
    u32 offset = 0;
#pragma unroll 1
    for (u32 part = 0; part < History::kParts; offset += history_.parts[part++].size) {
      const IdList given = history_.parts[part];
      const IdList list{given.ids, warp::uniform(given.size), warp::uniform(u32{given.wide}) != 0};
      const u32 span = Chunk::span(list.wide);
      if (own * span >= list.size) continue;
      ListPart{ListKind::output, list, own * span, warp::uniform(warps * span)}.for_each_chunk(
          [&](u32 start, const Chunk& chunk) { visit(offset + start, chunk); });
    }
  }

  /// A bit for each of the lane's ids that the ending's last two do not rule out. What comes before
  /// the chunk, or before padding, is not known here.
  u32 may_end_repeat(const Chunk& chunk, u32 shortest) const {
    const u32 last = ending_.ids[0];
    const u32 before_last = ending_.ids[1];
    u32 bits = 0;
    if (shortest < 2) {
#pragma unroll
      for (u32 i = 0; i < Chunk::kEach; ++i)
        bits |= (shortest == 0 ? chunk.words[i] != ~0U : chunk.words[i] == last) ? 1U << i : 0;
      return bits;
    }
#pragma unroll
    for (u32 i = 0; i < Chunk::kEach; ++i) {
      const u32 id = chunk.words[i];
      const u32 offered = warp::lane() != warp::kLanes - 1 ? id : i != 0 ? chunk.words[i - 1] : ~0U;
      const u32 before = __shfl_sync(warp::kAll, offered, (warp::lane() - 1) % warp::kLanes);
      bits |= id == last && (before == before_last || before == ~0U) ? 1U << i : 0;
    }
    return bits;
  }

  const History& history_;
  const Ending& ending_;
};

}  // namespace srt::sampler
