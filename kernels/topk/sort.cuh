// Putting the chosen scores in rank order, in the team's first block.
#pragma once

#include "topk/window.cuh"

namespace srt::topk {
namespace detail {

/// Largest first. `size` is a power of two. It starts and ends with a barrier.
inline void bitonic_sort(Key* keys, u32 size) {
  __syncthreads();
#pragma unroll 1
  for (u32 run = 2; run <= size; run *= 2) {
#pragma unroll 1
    for (u32 gap = run / 2; gap != 0; gap /= 2) {
#pragma unroll 2
      for (u32 pair = threadIdx.x; pair < size / 2; pair += blockDim.x) {
        const u32 left = 2 * pair - (pair & (gap - 1));
        const Key a = keys[left];
        const Key b = keys[left + gap];
        if ((a < b) == ((left & run) == 0)) {
          keys[left] = b;
          keys[left + gap] = a;
        }
      }
      __syncthreads();
    }
  }
}

}  // namespace detail

/// For the whole team, which has chosen `total` scores. This block's are selected_at(i), for i
/// below `count`. That may read the list which `keys` replaces, from its slot i on.
template <class SelectedAt>
void sort_by_rank(Key* keys, u32& shared_count, Team team, u32 count, u32 total,
                  SelectedAt selected_at) {
#pragma unroll 1
  for (u32 first = 0; first < count; first += blockDim.x) {
    const u32 i = first + threadIdx.x;
    const Selected selected = i < count ? selected_at(i) : Selected{};
    __syncthreads();
    if (i < count) {
      keys[i] = key_of_ordinal(ordinal_with_nan_last(unpack(selected.bits, 0)),
                               precedence(selected.index));
    }
  }
  if (threadIdx.x == 0) shared_count = count;
  team.sync();
  if (team.rank != 0) return;
#pragma unroll 1
  for (u32 from = 1; from < team.blocks; ++from) {
    const u32 more = team.peer(shared_count, from);
    for (u32 i = threadIdx.x; i < more; i += blockDim.x) keys[count + i] = team.peer(keys[i], from);
    count += more;
  }
  const u32 size = power_of_two_from(total);
  for (u32 i = total + threadIdx.x; i < size; i += blockDim.x) keys[i] = 0;
  detail::bitonic_sort(keys, size);
}

}  // namespace srt::topk
