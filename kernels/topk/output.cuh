// Writing a row's output.
#pragma once

#include "topk/window.cuh"

namespace srt::topk {
namespace detail {

/// Calls store(i, load(i)) for each i below `count`, with several loads in flight.
template <class Load, class Store>
void for_each_output(u32 count, Load load, Store store) {
  constexpr u32 kAtOnce = 4;
  const u32 step = blockDim.x;
  u32 i = threadIdx.x;
#pragma unroll 1
  for (; i + (kAtOnce - 1) * step < count; i += kAtOnce * step) {
    decltype(load(0)) loaded[kAtOnce];
#pragma unroll
    for (u32 j = 0; j < kAtOnce; ++j) loaded[j] = load(i + j * step);
#pragma unroll
    for (u32 j = 0; j < kAtOnce; ++j) store(i + j * step, loaded[j]);
  }
#pragma unroll 1
  for (; i < count; i += step) store(i, load(i));
}

/// The columns of a row of an output, from one of them on.
class Columns {
 public:
  Columns(void* rows, u64 first, u32 bytes)
      : start_(ptx::opaque(static_cast<char*>(rows) + first * bytes)), bytes_(bytes) {}

  static Columns of_indices(const TopKParams& params, u32 row, u32 column) {
    return {params.indices, row * params.index_stride + column, params.wide_indices ? 8U : 4U};
  }

  static Columns of_values(const TopKParams& params, u32 row, u32 column) {
    return {params.values, row * params.value_stride + column, kElementBytes};
  }

  void set(u32 i, i64 x) const {
    char* at = start_ + u64{i} * bytes_;
    if (bytes_ == 8) ptx::store(reinterpret_cast<i64*>(at), x);
    if (bytes_ == 4) ptx::store(reinterpret_cast<u32*>(at), static_cast<u32>(x));
    if (bytes_ == 2) ptx::store(reinterpret_cast<u16*>(at), static_cast<u16>(x));
  }

 private:
  char* start_;
  u32 bytes_;
};

}  // namespace detail

/// Writes selected_at(i) to column part.start + i, and tells whether an index of this thread's
/// could not be mapped.
template <class SelectedAt>
bool write_part(const TopKParams& params, u32 row, Span part, SelectedAt selected_at) {
  bool unmapped = false;
  const auto indices = detail::Columns::of_indices(params, row, part.start);
  if (params.maps_indices()) {
    const IndexMap map = params.index_map(row);
    detail::for_each_output(
        part.length, [&](u32 i) { return map(selected_at(i).index); },
        [&](u32 i, i64 index) {
          unmapped |= index == kNoIndex;
          indices.set(i, index);
        });
  } else {
    detail::for_each_output(
        part.length, [&](u32 i) { return selected_at(i).index; },
        [&](u32 i, u32 index) { indices.set(i, index); });
  }
  if (params.values != nullptr) {
    const auto values = detail::Columns::of_values(params, row, part.start);
    detail::for_each_output(
        part.length, [&](u32 i) { return selected_at(i).bits; },
        [&](u32 i, u32 bits) { values.set(i, bits); });
  }
  return unmapped;
}

/// Fills the columns that a window of `length` scores leaves empty.
inline void write_padding(const TopKParams& params, u32 row, u32 length) {
  const auto indices = detail::Columns::of_indices(params, row, 0);
  const auto values = detail::Columns::of_values(params, row, 0);
#pragma unroll 1
  for (u32 i = length + threadIdx.x; i < params.k; i += blockDim.x) {
    indices.set(i, kNoIndex);
    if (params.values != nullptr) values.set(i, minus_infinity_word(kDtype));
  }
}

/// For the whole team, with what `write_part` told each thread.
inline void write_status(const TopKParams& params, u32 row, u32& shared_flag, Team team,
                         bool unmapped) {
  if (params.maps_indices()) {
    unmapped = __syncthreads_or(unmapped) != 0;
    if (params.status != nullptr && !team.is_alone()) {
      if (threadIdx.x == 0) shared_flag = unmapped ? 1 : 0;
      team.sync();
      unmapped = warp::index() == 0 && cluster::total(shared_flag) != 0;
    }
  }
  if (threadIdx.x == 0 && (team.rank == 0 || unmapped)) {
    report_status(team.rank == 0 ? params.status : nullptr, params.marks, row,
                  unmapped ? kStatusBadParameter : 0);
  }
}

}  // namespace srt::topk
