// From the list and its exact floor to a row of output.
#pragma once

#include "topk/list.cuh"

namespace srt {

/// Fills `chosen` with the slots that reach `floor`, a key of an ordinal and a slot's precedence.
inline void choose(u32 size, Key floor) {
  Storage& s = shared();
  const u32 each = (divide_up(size, 4 * kThreads) | 1) * 4;  // An odd stride has no bank conflicts.
  constexpr u32 kMostEach = (divide_up(kCandidates, 4 * kThreads) | 1) * 4;
  static_assert(kMostEach < 32);
  const u32 first = threadIdx.x * each;
  const u32 count = clamped<i32>(size - first, 0, each);
  const auto at_least = [&](u32 i, u32 least) {
    const uint4 four = i < count ? List::four_from(first + i) : uint4{};
    return (four.x >= least ? 1U << i : 0) | (four.y >= least ? 2U << i : 0) |
           (four.z >= least ? 4U << i : 0) | (four.w >= least ? 8U << i : 0);
  };
  u32 mask = 0;
  if constexpr (Config::kLastTies) {
    const u32 passing_ties = ~0U << clamped<i32>(size - 1 - index_of(floor) - first, 0, each);
#pragma unroll
    for (u32 i = 0; i < kMostEach; i += 4) {
      mask |= at_least(i, ordinal_of(floor) + 1) | (at_least(i, ordinal_of(floor)) & passing_ties);
    }
  } else {
    // Ties pass in the thread's first `ties` slots, which may end inside a group of four.
    const u32 ties = clamped<i32>(index_of(floor) + 1 - first, 0, each);
    mask = at_least(ties / 4 * 4, ordinal_of(floor)) & ((1U << ties) - 1);
#pragma unroll
    for (u32 i = 0; i < kMostEach; i += 4) {
      if (i < each) mask |= at_least(i, ordinal_of(floor) + (i + 4 <= ties ? 0 : 1));
    }
  }
  mask &= (1U << count) - 1;
  for_each_bit(mask, block::scan(__popc(mask), s.warp_totals[0]).before,
               [&](u32 bit, u32 place) { s.chosen[place] = static_cast<u16>(first + bit); });
  __syncthreads();
}

/// Leaves the `count` keys that key_at(place) gives in `sorted`, largest first, by a bitonic sort.
template <class KeyAt>
void sort_keys(u32 count, KeyAt key_at) {
  Storage& s = shared();
  constexpr u32 kSize = [] {
    u32 size = 1;
    while (size < kSelected) size *= 2;
    return size;
  }();
  constexpr u32 kEach = divide_up(kSize, kThreads);
  Key keys[kEach];
#pragma unroll
  for (u32 i = 0; i < kEach; ++i) {
    const u32 place = i * kThreads + threadIdx.x;
    keys[i] = place < count ? key_at(place) : 0;
  }
  __syncthreads();
#pragma unroll
  for (u32 i = 0; i < kEach; ++i) s.sorted[i * kThreads + threadIdx.x] = keys[i];
  __syncthreads();
#pragma unroll 1
  for (u32 run = 2; run <= kSize; run *= 2) {
#pragma unroll 1
    for (u32 gap = run / 2; gap != 0; gap /= 2) {
#pragma unroll 2
      for (u32 pair = threadIdx.x; pair < kSize / 2; pair += kThreads) {
        const u32 left = 2 * pair - (pair & (gap - 1));
        const Key a = s.sorted[left];
        const Key b = s.sorted[left + gap];
        if ((a < b) == ((left & run) == 0)) {
          s.sorted[left] = b;
          s.sorted[left + gap] = a;
        }
      }
      __syncthreads();
    }
  }
}

struct Winner {
  u32 ordinal;
  u32 index;
};

namespace detail {

/// The score's own bits. An ordinal has lost the sign of a zero, and the payload of a NaN.
inline u32 element_of(const Window& window, Winner winner) {
  const float value = value_of_ordinal(winner.ordinal);
  if (!(fabsf(value) > 0)) return window.element(window.token_of(winner.index));
  if constexpr (kDtype == Dtype::f16) return ptx::f32_to_f16(value);
  return bits_of(value) >> (32 - 8 * kElementBytes);
}

inline void write_element(void* elements, u64 at, u32 bits) {
  if constexpr (kDtype == Dtype::f32) {
    static_cast<u32*>(elements)[at] = bits;
  } else {
    static_cast<u16*>(elements)[at] = static_cast<u16>(bits);
  }
}

}  // namespace detail

/// Writes the `count` winners that winner_at(place) gives, then padding, and the row's status.
template <class WinnerAt>
void write_row(const TopKParams& params, u32 row, const Window& window, u32 count,
               WinnerAt winner_at) {
  constexpr u32 kEach = divide_up(kSelected, kThreads);
  Winner winners[kEach];
  const auto for_each_place = [&](auto visit) {
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) {
      const u32 place = i * kThreads + threadIdx.x;
      if (kSelected % kThreads == 0 || place < kSelected)
        visit(winners[i], place, u64{row} * kSelected + threadIdx.x + i * kThreads);
    }
  };
  for_each_place([&](Winner& winner, u32 place, u64) {
    winner = place < count ? winner_at(place) : Winner{ordinal_of(-infinity()), ~0U};
  });
  if (params.values != nullptr) {
    for_each_place([&](Winner winner, u32, u64 at) {
      detail::write_element(params.values, at, detail::element_of(window, winner));
    });
  }
  bool unmapped = false;
  if (params.maps_indices()) {
    const IndexMap map = params.index_map(row);
    for_each_place([&](Winner winner, u32 place, u64 at) {
      const i64 index = place < count ? map(winner.index) : kNoIndex;
      unmapped |= place < count && index == kNoIndex;
      write_id(params.indices, params.wide_indices, at, index);
    });
    unmapped = __syncthreads_or(unmapped) != 0;
  } else {
    for_each_place([&](Winner winner, u32, u64 at) {
      write_id(params.indices, params.wide_indices, at, static_cast<i32>(winner.index));
    });
  }
  if (threadIdx.x == 0)
    report_status(params.status, params.marks, row, unmapped ? kStatusBadParameter : 0);
}

}  // namespace srt
