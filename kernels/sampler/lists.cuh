// Reading a row's lists: its biased ids and its history.
#pragma once

#include "sampler/shape.cuh"

namespace srt::sampler {

/// What a thread has loaded of a list: every kStep-th element from some place on. That is eight
/// elements, or four if they are wide, so both kinds take the same registers.
template <u32 kStep>
struct Elements {
  static constexpr u32 kEach = 8;

  static u32 span(bool wide) { return (wide ? kEach / 2 : kEach) * kStep; }

  /// `padding` is 0 or -1, and stands for the elements past the list's end.
  void load(IdList list, u32 first, u32 padding) {
    const i32 left = static_cast<i32>(list.size - first);
    if (list.wide) {
      const uint2* rest = static_cast<const uint2*>(list.ids) + first;
#pragma unroll
      for (u32 i = 0; i < kEach / 2; ++i) {
        const uint2 pair =
            static_cast<i32>(i * kStep) < left ? rest[i * kStep] : uint2{padding, padding};
        words[2 * i] = pair.x;
        words[2 * i + 1] = pair.y;
      }
    } else {
      const u32* rest = static_cast<const u32*>(list.ids) + first;
#pragma unroll
      for (u32 i = 0; i < kEach; ++i)
        words[i] = static_cast<i32>(i * kStep) < left ? rest[i * kStep] : padding;
    }
  }

  /// Turns wide integers into words, as IdList does, and pads them.
  void narrow(u32 padding) {
#pragma unroll
    for (u32 i = 0; i < kEach; ++i)
      words[i] = i < kEach / 2 ? IdList::narrowed(u64{words[2 * i + 1]} << 32 | words[2 * i]) : padding;
  }

  u32 words[kEach];
};

/// Starts the line of a list's element on its way from memory, if the list has that element.
inline void prefetch_element(IdList list, u32 place) {
  if (place < list.size)
    ptx::prefetch_to_l2(static_cast<const char*>(list.ids) + u64{place} * (list.wide ? 8 : 4));
}

/// Consecutive elements of a list, which a warp takes at once.
struct Chunk : Elements<warp::kLanes> {
  u32 padding() const { return kind == ListKind::counts ? 0 : ~0U; }

  ListKind kind;
  u32 list_size;
  u32 start;
  bool wide;
};

/// The chunks of a row's lists, numbered through one list after another. Warps take them in turns,
/// so short lists are read side by side.
class Chunks {
 public:
  Chunks() = default;

  explicit Chunks(const Preparation& preparation) {
    u32 end = starts_[0] = 0;
#pragma unroll
    for (u32 i = 0; i < kListKinds; ++i) {
      const IdList& list = preparation.lists[i];
      const u32 halves = divide_up(list.size, Chunk::span(true));
      starts_[i + 1] = end += list.wide ? halves : divide_up(halves, 2U);
    }
  }

  /// Of one list.
  u32 count(ListKind kind) const { return starts_[u32(kind) + 1] - starts_[u32(kind)]; }
  u32 count() const { return starts_[kListKinds]; }

  /// Calls visit(chunk) in some warp for each chunk of the lists from `first` to `last`. The warps
  /// are the block's, or if the lists are `divided`, the cluster's.
  template <class Visit>
  void for_each(const Preparation& preparation, ListKind first, ListKind last, bool divided,
                Visit visit) const {
    constexpr u32 kAhead = 3;  // Enough bytes in flight for a block that is alone on an H100's SM.
    const u32 warps = divided ? kWarps * cluster::size() : kWarps;
    const u32 lane_start = starts_[min(warp::lane(), kListKinds)];
    const u32 end = __shfl_sync(warp::kAll, lane_start, static_cast<u32>(last) + 1);
    u32 n = __shfl_sync(warp::kAll, lane_start + (divided ? kWarps * cluster::rank() : 0),
                        static_cast<u32>(first)) +
            warp::index();
    Chunk next{};
#pragma unroll 1
    for (bool loaded = false; loaded || n < end; n += warps) {
      Chunk chunk = next;
      if (n < end) {
        const u32 which = __popc(__ballot_sync(warp::kAll, n >= lane_start)) - 1;
        const IdList list = preparation.lists[which];
        next.kind = static_cast<ListKind>(which);
        next.list_size = list.size;
        next.wide = warp::uniform(list.wide);
        const u32 span = Chunk::span(next.wide);
        next.start = (n - __shfl_sync(warp::kAll, lane_start, which)) * span;
        next.load({list.ids, list.size, next.wide}, next.start + warp::lane(), next.padding());
        prefetch_element({list.ids, list.size, next.wide}, next.start + (kAhead * warps * warp::kLanes + warp::lane()) * (span / warp::kLanes));
      }
      if (loaded) {
        if (chunk.wide) chunk.narrow(chunk.padding());
        visit(chunk);
      }
      loaded = n < end;
    }
  }

 private:
  u32 starts_[kListKinds + 1];
};

}  // namespace srt::sampler
