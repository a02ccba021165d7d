// Reading a row's lists: its biased ids and its history.
#pragma once

#include "sampler/shape.cuh"

namespace srt::sampler {

/// Consecutive elements of a list, of which each lane of a warp holds every 32nd.
template <u32 kForEachLane>
struct ChunkOf {
  static constexpr u32 kEach = kForEachLane;
  static constexpr u32 kSize = kEach * warp::kLanes;

  /// `padding` stands for the elements past the list's end.
  ChunkOf(IdList list, u32 index, i32 padding) : start(index * kSize) {
    const auto read = [&](IdList typed) {
#pragma unroll
      for (u32 i = 0; i < kEach; ++i)
        elements[i] = place(i) < list.size ? typed[place(i)] : padding;
    };
    list.wide ? read({list.ids, list.size, true}) : read({list.ids, list.size, false});
  }

  /// In the list, of the lane's element i.
  u32 place(u32 i) const { return start + i * warp::kLanes + warp::lane(); }

  /// Starts a chunk on its way from memory, if the list has it. For a whole warp.
  static void prefetch(const void* list, u32 size, bool wide, u32 index) {
    const u32 shift = wide ? 3 : 2;
    const u32 offset = warp::lane() * 128 >> shift;
    if (index < divide_up(size, kSize) && offset < kSize && index * kSize + offset < size)
      ptx::prefetch_to_l2(static_cast<const char*>(list) + (u64{index * kSize + offset} << shift));
  }

  u32 start;
  u32 elements[kEach];
};

using Chunk = ChunkOf<8>;

constexpr u32 bit_of(ListKind kind) { return 1U << static_cast<u32>(kind); }

/// Calls visit(kind, chunk) in some warp for each chunk of the lists that have their bit in
/// `kinds`. The warps are the block's, or if the lists are `divided`, the cluster's.
template <class Visit>
void for_each_chunk(const Preparation& preparation, u32 kinds, bool divided, Direction direction,
                    Visit visit) {
  constexpr u32 kAhead = 3;  // Enough bytes in flight for a block that is alone on an H100's SM.
  const u32 warps = divided ? kWarps * cluster::size() : kWarps;
  const u32 own = warp::index() + (divided ? kWarps * cluster::rank() : 0);
#pragma unroll 1
  for (u32 rest = warp::uniform(kinds); rest != 0; rest &= rest - 1) {
    const u32 which = __ffs(rest) - 1;
    const IdList list = preparation.lists[which];
    const auto kind = static_cast<ListKind>(which);
    const u32 chunks = warp::uniform(divide_up(list.size, Chunk::kSize));
    const auto index = [&](u32 n) { return direction == Direction::forwards ? n : chunks - 1 - n; };
    // Each list starts at another warp, so that short ones are read side by side.
#pragma unroll 1
    for (u32 n = (own - 4 * which) & (warps - 1); n < chunks; n += warps) {
      const Chunk chunk(list, index(n), kind == ListKind::counts ? 0 : IdList::kPadding);
      Chunk::prefetch(list.ids, list.size, list.wide, index(n + kAhead * warps));
      visit(kind, chunk);
    }
  }
}

}  // namespace srt::sampler
