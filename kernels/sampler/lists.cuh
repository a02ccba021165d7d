// Reading a row's lists: its biased ids and its history.
#pragma once

#include "sampler/shape.cuh"

namespace srt::sampler {

/// What a thread has loaded of a list: every kStep-th element from some place on. That is eight
/// elements, or four if they are wide, so both kinds take the same registers.
template <u32 kStep>
struct Elements {
  static constexpr u32 kEach = 8;

  /// How many consecutive elements kStep threads load.
  static u32 span(bool wide) { return (wide ? kEach / 2 : kEach) * kStep; }

  /// For the thread that is `own` among those that load from `start` on. `padding` is 0 or all
  /// ones, and stands for the elements past the list's end.
  void load(IdList list, u32 start, u32 own, u32 padding) {
    const i32 left = static_cast<i32>(list.size - start - own);
    const auto has = [&](u32 i) { return static_cast<i32>(i * kStep) < left; };
    const u32* narrow = static_cast<const u32*>(list.ids) + (start + own);
    const uint2* wide = static_cast<const uint2*>(list.ids) + (start + own);
    if (list.wide) {
#pragma unroll
      for (u32 i = 0; i < kEach / 2; ++i) {
        const uint2 pair = has(i) ? wide[i * kStep] : uint2{padding, padding};
        words[2 * i] = pair.x;
        words[2 * i + 1] = pair.y;
      }
    } else if (kStep == warp::kLanes && list.size - start >= span(false)) {
#pragma unroll
      for (u32 i = 0; i < kEach; ++i) words[i] = narrow[i * kStep];
    } else {
#pragma unroll
      for (u32 i = 0; i < kEach; ++i) words[i] = has(i) ? narrow[i * kStep] : padding;
    }
  }

  /// Turns wide integers into words, as IdList does, and pads them.
  void narrow(u32 padding) {
#pragma unroll
    for (u32 i = 0; i < kEach / 2; ++i)
      words[i] = IdList::narrowed(u64{words[2 * i + 1]} << 32 | words[2 * i]);
#pragma unroll
    for (u32 i = kEach / 2; i < kEach; ++i) words[i] = padding;
  }

  u32 words[kEach];
};

/// Calls visit(id) for each id of a list and some padding, in every lane. For the whole block.
template <class Visit>
void for_each_id(IdList list, Visit visit) {
  using Loaded = Elements<kThreads>;
  const u32 size = warp::uniform(list.size);
#pragma unroll 1
  for (u32 start = 0; start < size; start += warp::uniform(Loaded::span(list.wide))) {
    Loaded ids;
    ids.load(list, start, threadIdx.x, ~0U);
    if (list.wide) ids.narrow(~0U);
#pragma unroll
    for (const u32 id : ids.words) visit(id);
  }
}

/// Consecutive elements of a list, which a warp takes at once.
using Chunk = Elements<warp::kLanes>;

/// Starts the line of a list's element on its way from memory, if the list has that element.
inline void prefetch_element(IdList list, u32 place) {
  if (place < list.size)
    ptx::prefetch_to_l2(static_cast<const char*>(list.ids) + u64{place} * (list.wide ? 8 : 4));
}

/// Whether a list is divided among the blocks of a cluster, which then merge their tables. The
/// length is tuned on an H200. A bias is never divided, since a block must see whether it repeats a
/// token. Drafts go with the output, since they are counted in the same entries.
inline bool is_divided(const Preparation& preparation, ListKind kind) {
  const IdList& list = preparation.list(kind == ListKind::drafts ? ListKind::output : kind);
  return cluster::size() > 1 && kind != ListKind::bias && list.size > 60 * Chunk::span(list.wide);
}

/// The chunks of one list that fall to a warp.
struct ListPart {
  /// Calls visit(start, chunk) for each. For a whole warp.
  template <class Visit>
  void for_each_chunk(Visit visit) const {
    constexpr u32 kAhead = 3;  // Enough bytes in flight for a block that is alone on an H100's SM.
    const u32 padding = kind == ListKind::counts ? 0 : ~0U;
    const u32 own = warp::lane() * (Chunk::span(list.wide) / warp::kLanes);
#pragma unroll
    for (u32 i = 1; i < kAhead; ++i) prefetch_element(list, first + i * step + own);
    Chunk next{};
#pragma unroll 1
    for (u32 start = first; start < list.size + step; start += step) {
      Chunk chunk = next;
      if (start < list.size) next.load(list, start, warp::lane(), padding);
      prefetch_element(list, start + kAhead * step + own);
      if (start == first) continue;
      if (list.wide) chunk.narrow(padding);
      visit(start - step, chunk);
    }
  }

  ListKind kind;
  IdList list;
  u32 first;  ///< The start of the first chunk.
  u32 step;
};

constexpr u32 bit_of(ListKind kind) { return 1U << static_cast<u32>(kind); }

/// Calls visit(part) for each part of this warp's, of the lists that have their bit in `kinds`.
/// Each list starts at another warp, so that short ones are read side by side.
template <class Visit>
void for_each_part(const Preparation& preparation, u32 kinds, Visit visit) {
  const u32 lane = warp::lane();
  const auto own_kind = static_cast<ListKind>(min(lane, kListKinds - 1));
  const IdList own = preparation.list(own_kind);
  const u32 warps = is_divided(preparation, own_kind) ? kWarps * cluster::size() : kWarps;
  const u32 place = (warp::index() + kWarps * cluster::rank() - 4 * lane) & (warps - 1);
  const u32 span = Chunk::span(own.wide);
#pragma unroll 1
  for (u32 rest = __ballot_sync(warp::kAll, place * span < own.size && (kinds >> lane & 1) != 0);
       rest != 0; rest &= rest - 1) {
    const u32 which = 31 - __clz(rest & -rest);
    const auto of_list = [&](u32 x) { return __shfl_sync(warp::kAll, x, which); };
    visit(ListPart{static_cast<ListKind>(which),
                   {preparation.lists[which].ids, of_list(own.size), of_list(own.wide) != 0},
                   of_list(place * span),
                   of_list(warps * span)});
  }
}

}  // namespace srt::sampler
