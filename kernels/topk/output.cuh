// From the list and its exact threshold to a row of output.
#pragma once

#include "topk/list.cuh"

namespace srt::topk {

/// Fills `chosen` with the slots that reach `threshold`, a key of an ordinal and a slot's
/// precedence. It has a barrier before it writes to `chosen`, and one after.
inline void choose(const Slots& slots, u32 size, Key threshold, u32 (&warp_totals)[kWarps],
                   u16* chosen) {
  const u32 each = (divide_up(size, 4 * kThreads) | 1) * 4;  // An odd stride has no bank conflicts.
  constexpr u32 kMostEach = (divide_up(kCandidates, 4 * kThreads) | 1) * 4;
  static_assert(kMostEach < 32);
  const u32 first = threadIdx.x * each;
  const u32 count = clamped<i32>(size - first, 0, each);
  const auto at_least = [&](u32 i, u32 least) {
    const uint4 four = i < count ? slots.four_from(first + i) : uint4{};
    return (four.x >= least ? 1U << i : 0) | (four.y >= least ? 2U << i : 0) |
           (four.z >= least ? 4U << i : 0) | (four.w >= least ? 8U << i : 0);
  };
  u32 mask = 0;
  if constexpr (kLastTies) {
    const u32 passing_ties = ~0U << clamped<i32>(size - 1 - index_of(threshold) - first, 0, each);
#pragma unroll
    for (u32 i = 0; i < kMostEach; i += 4) {
      mask |= at_least(i, ordinal_of(threshold) + 1) |
              (at_least(i, ordinal_of(threshold)) & passing_ties);
    }
  } else {
    // Ties pass in the thread's first `ties` slots, which may end inside a group of four.
    const u32 ties = clamped<i32>(index_of(threshold) + 1 - first, 0, each);
    mask = at_least(ties / 4 * 4, ordinal_of(threshold)) & ((1U << ties) - 1);
#pragma unroll
    for (u32 i = 0; i < kMostEach; i += 4) {
      if (i < each) mask |= at_least(i, ordinal_of(threshold) + (i + 4 <= ties ? 0 : 1));
    }
  }
  mask &= (1U << count) - 1;
  for_each_bit(mask, block::scan(__popc(mask), warp_totals).before,
               [&](u32 bit, u32 place) { chosen[place] = static_cast<u16>(first + bit); });
  __syncthreads();
}

/// Leaves the `count` keys that key_at(place) gives in `sorted`, largest first, by a bitonic sort.
template <class KeyAt>
void sort_keys(Key (&sorted)[kCandidates], u32 count, KeyAt key_at) {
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
  for (u32 i = 0; i < kEach; ++i) sorted[i * kThreads + threadIdx.x] = keys[i];
  __syncthreads();
#pragma unroll 1
  for (u32 run = 2; run <= kSize; run *= 2) {
#pragma unroll 1
    for (u32 gap = run / 2; gap != 0; gap /= 2) {
#pragma unroll 2
      for (u32 pair = threadIdx.x; pair < kSize / 2; pair += kThreads) {
        const u32 left = 2 * pair - (pair & (gap - 1));
        const Key a = sorted[left];
        const Key b = sorted[left + gap];
        if ((a < b) == ((left & run) == 0)) {
          sorted[left] = b;
          sorted[left + gap] = a;
        }
      }
      __syncthreads();
    }
  }
}

struct Selected {
  u32 ordinal;
  u32 index;
};

namespace detail {

/// The score's own bits. An ordinal has lost the sign of a zero, and the payload of a NaN.
inline u32 element_of(const Window& window, Selected selected) {
  const float value = value_of_ordinal(selected.ordinal);
  if (!(fabsf(value) > 0)) return window.element(window.token_of(selected.index));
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

/// Writes the `count` scores that selected_at(place) gives, then padding, and the row's status.
template <class SelectedAt>
void write_row(const TopKParams& params, u32 row, const Window& window, u32 count,
               SelectedAt selected_at) {
  constexpr u32 kEach = divide_up(kSelected, kThreads);
  Selected selections[kEach];
  const auto for_each_place = [&](auto visit) {
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) {
      const u32 place = i * kThreads + threadIdx.x;
      if (kSelected % kThreads == 0 || place < kSelected) visit(selections[i], place, i * kThreads);
    }
  };
  const u64 first_index = row * params.index_stride + threadIdx.x;
  const u64 first_value = row * params.value_stride + threadIdx.x;
  for_each_place([&](Selected& selected, u32 place, u32) {
    selected = place < count ? selected_at(place) : Selected{ordinal_of(-infinity()), ~0U};
  });
  if (params.values != nullptr) {
    for_each_place([&](Selected selected, u32, u32 step) {
      detail::write_element(params.values, first_value + step,
                            detail::element_of(window, selected));
    });
  }
  bool unmapped = false;
  if (params.maps_indices()) {
    const IndexMap map = params.index_map(row);
    for_each_place([&](Selected selected, u32 place, u32 step) {
      const i64 index = place < count ? map(selected.index) : kNoIndex;
      unmapped |= place < count && index == kNoIndex;
      write_id(params.indices, params.wide_indices, first_index + step, index);
    });
    unmapped = __syncthreads_or(unmapped) != 0;
  } else {
    for_each_place([&](Selected selected, u32, u32 step) {
      write_id(params.indices, params.wide_indices, first_index + step,
               static_cast<i32>(selected.index));
    });
  }
  if (threadIdx.x == 0)
    report_status(params.status, params.marks, row, unmapped ? kStatusBadParameter : 0);
}

}  // namespace srt::topk
