// Reading a row's history in order, before the table of edits is filled: where the window on the
// penalties starts, and what the text ends with.
#pragma once

#include "core/history.hpp"
#include "sampler/lists.cuh"

namespace srt::sampler {

/// Lives after a kernel's own Storage, so that nothing needs a pointer to it. Each block has its
/// own, and they are all the same.
class HistoryReader {
 public:
  static HistoryReader& get() {
    return *reinterpret_cast<HistoryReader*>(&ptx::dynamic_shared<char>() + kShape.storage_bytes());
  }

  /// A warp's places that may end a repeat.
  struct Queue {
    u32 places[kShape.queued_places()];
    u32 size;
    bool is_whole;  ///< It has all of the warp's.
  };

  Queue& queue() { return queues_[warp::index()]; }
  History& history() { return history_; }
  const Ending& ending() const { return ending_; }

  /// Applies the window to `preparation`, and finds the ending. For the whole block, once for each
  /// row. It ends with a barrier if it has changed anything.
  void prepare(Preparation& preparation) {
    const u32 size = warp::uniform(history_.size());
    if (Config::kPenaltyLastN && warp::uniform(history_.has_window && history_.window < size)) {
      const u32 window = warp::uniform(history_.window);
      const u32 start = window == 0 ? size : place_from_end({0, size}, window, 0);
      if (threadIdx.x == 0) history_.apply_window(start, preparation);
      __syncthreads();
    }
    if (!kRepeats || !warp::uniform(history_.finds_repeats())) return;
    const bool padded[] = {ends_with_padding(history_.parts[0]),
                           ends_with_padding(history_.parts[1])};
    const u32 found = walk_back({0, size}, kLongestRepeat,
                                [&](u32 back, u32, i32 id) { ending_.ids[back] = id; });
    if (threadIdx.x == 0) ending_.size = ending_.unbroken = found;
#pragma unroll 1
    for (u32 part = 0; part < 2; ++part) {
      if (warp::uniform(part == 0 ? padded[0] : padded[1])) trim(part);
    }
    if (Config::kDry && warp::uniform(history_.breakers.size != 0)) find_last_breaker(found);
    __syncthreads();
  }

  /// Calls visit(id) for the breakers and some padding, in every lane. For the whole block.
  template <class Visit>
  void for_each_breaker(Visit visit) const {
    for_each_id(history_.breakers, visit);
  }

 private:
  static constexpr u32 kFilterWords = 256;

  static bool ends_with_padding(IdList list) {
    return list.size != 0 && list[list.size - 1] == IdList::kPadding;
  }

  /// Calls visit(back, place, id) for the last `count` ids of these places, where `back` counts
  /// from 0 at the last. Returns how many it found. It ends with a barrier.
  template <class Visit>
  u32 walk_back(Span places, u32 count, Visit visit) {
    constexpr u32 kEach = 8;
    u32 found = 0;
    // The first step is short if that may be enough.
    u32 each = count <= kThreads ? 1 : kEach;
#pragma unroll 1
    for (u32 done = 0; done < places.length && found < count;
         done += each * kThreads, each = kEach) {
      const u32 first = done + threadIdx.x * each;
      const auto place = [&](u32 i) { return places.start + places.length - 1 - first - i; };
      i32 ids[kEach];
      u32 own = 0;
#pragma unroll
      for (u32 i = 0; i < kEach; ++i) {
        ids[i] = i < each && first + i < places.length ? history_[place(i)] : IdList::kPadding;
      }
#pragma unroll
      for (const i32 id : ids) own += id != IdList::kPadding ? 1 : 0;
      const block::Sums<u32> sums = block::scan(own, warp_sums_);
      u32 back = found + sums.before;
#pragma unroll
      for (u32 i = 0; i < kEach; ++i) {
        if (ids[i] != IdList::kPadding && back++ < count) visit(back - 1, place(i), ids[i]);
      }
      found += sums.total;
      __syncthreads();
    }
    return min(found, count);
  }

  /// That of the `count`-th id from the end of these places, or `otherwise` if they have fewer.
  u32 place_from_end(Span places, u32 count, u32 otherwise) {
    const u32 found = walk_back(places, count, [&](u32 back, u32 place, i32) {
      if (back + 1 == count) place_ = place;
    });
    return found == count ? place_ : otherwise;
  }

  /// Takes the padding off the end of a part, so that no thread has to walk through it.
  void trim(u32 part) {
    const u32 start = warp::uniform(part == 0 ? 0 : history_.parts[0].size);
    const u32 last =
        place_from_end({start, warp::uniform(history_.parts[part].size)}, 1, start - 1);
    if (threadIdx.x == 0) history_.parts[part].size = last + 1 - start;
    __syncthreads();
  }

  /// A Bloom filter of the ending's `size` ids leaves few breakers that a warp must look for.
  void find_last_breaker(u32 size) {
    const auto word = [&](u32 id) -> u32& { return filter_[id / 32 % kFilterWords]; };
    if (threadIdx.x < kFilterWords) filter_[threadIdx.x] = 0;
    __syncthreads();
    if (threadIdx.x < size)
      atomicOr(&word(ending_.ids[threadIdx.x]), 1U << (ending_.ids[threadIdx.x] & 31));
    __syncthreads();
    u32 nearest = size;
    for_each_breaker([&](u32 id) {
      u32 lanes = __ballot_sync(warp::kAll, id != ~0U && (word(id) >> id % 32 & 1) != 0);
#pragma unroll 1
      for (; lanes != 0; lanes &= lanes - 1) {
        const auto wanted = static_cast<i32>(__shfl_sync(warp::kAll, id, __ffs(lanes) - 1));
#pragma unroll
        for (u32 i = 0; i < kLongestRepeat; i += warp::kLanes) {
          const u32 back = i + warp::lane();
          if (back < nearest && ending_.ids[back] == wanted) nearest = back;
        }
      }
    });
    if (nearest < size) atomicMin(&ending_.unbroken, nearest);
  }

  History history_;
  Ending ending_;
  Queue queues_[kWarps];
  u32 filter_[kFilterWords];
  u32 warp_sums_[kWarps];
  u32 place_;
};
static_assert(!kReadsHistory || sizeof(HistoryReader) <= kShape.history_bytes());

}  // namespace srt::sampler
