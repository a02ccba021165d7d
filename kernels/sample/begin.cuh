// What comes before the scan of a row.
#pragma once

#include "sample/row.cuh"

namespace srt {
namespace detail {

/// Starts the first lines of each list on their way from memory, from the later half of the block.
inline void prefetch_lists(const PreparationParams& params, u32 index) {
  constexpr u32 kLines = kThreads / 8;
  const u32 which = warp::index() * warp::kLanes / kLines;
  const Table& table = which == 4   ? params.bias_ids
                       : which == 5 ? params.bias_values
                       : which == 6 ? params.prompt
                                    : params.output;
  const u32 byte = threadIdx.x % kLines * 128;
  if (which >= 4 && byte / table.element_bytes() < table.width)
    ptx::prefetch_to_l1(static_cast<const char*>(table.row(index)) + byte);
}

}  // namespace detail

/// Reads the parameters of row `index` into shared memory, and clears what later steps count into.
/// A single thread calls request(), and one of another warp preparation(), so the two run side by
/// side. It waits for earlier kernels, as late as it can.
template <class MakeRequest, class MakePreparation>
void begin(const PreparationParams& lists, u32 index, Row row, MakeRequest request,
           MakePreparation preparation) {
  Storage& s = shared();
  if (threadIdx.x < kClassBins) s.class_bins[threadIdx.x] = {0, 0};
  if (threadIdx.x < kClasses) s.own_class_top[threadIdx.x] = s.class_top[threadIdx.x] = 0;
  if (threadIdx.x < kShortList) s.candidates[threadIdx.x] = 0;
  if (threadIdx.x == 0) s.request = request();
  if (threadIdx.x == 2 * warp::kLanes) {
    s.own_saw_nan = s.saw_nan = s.hot_count = s.own_candidates = s.bin_size = 0;
    s.bound = s.first_match = ~0U;
    if constexpr (kGathersAgain) s.higher_floor = -infinity();
    if constexpr (kEdits) s.edits.saw_bad_id = 0;
  }
  if constexpr (kEdits) edits::clear();
  if constexpr (Config::kMask || kEdits) {
    if (threadIdx.x == 3 * warp::kLanes) s.preparation = preparation();
  }
  wait_for_earlier_kernels();
  if constexpr (kEdits) detail::prefetch_lists(lists, index);
  row.prefetch_first_tiles();
  if constexpr (Config::kMask || kEdits) {
    __syncthreads();
    if (threadIdx.x == 0 && s.preparation.invalid) s.request = greedy_request(true);
    if (Config::kMask && s.preparation.mask != nullptr && threadIdx.x < kTiles) {
      ptx::prefetch_to_l2(s.preparation.mask + threadIdx.x * (kTileTokens / 32));
    }
  }
  if constexpr (kEdits) {
    edits::build(0);
  } else {
    __syncthreads();
  }
}

/// For row `index` of a batch.
inline void begin(const DistributionParams& params, u32 index, SourceRow source, Row row) {
  begin(
      params.preparation, index, row,
      [&] {
        return source.invalid ? greedy_request(true)
                              : request_of(params, index, Config::kOrder, kVocab);
      },
      [&] { return preparation_of(params.preparation, index, index); });
}

}  // namespace srt
