// The k best scores of each row. One cluster of blocks takes a row: list the candidates, find the
// k-th among them, write.
#include "topk/list.cuh"
#include "topk/output.cuh"

namespace srt {
namespace {

/// On an H200, a long row is 2 us slower with the registers and the L1 of half a multiprocessor.
constexpr u32 kBlocksPerMultiprocessor = kShape.vocab <= kShortRow ? 3 : 1;

void select(const TopKParams& params, u32 row, const Window& window, const List& list) {
  const Storage& s = shared();
  const Range range = likely_range(list.floor, list.own_top);
  const auto for_each_score = [&](auto visit) { list.for_each_score(visit); };
  choose(list.size,
         list.size <= kSelected
             ? 0
             : find_floor<Scope::block>(for_each_score, range, list.size - 1, {kSelected, 0}));

  const u32 count = lesser(list.size, kSelected);
  const auto chosen_at = [&](u32 place) {
    const u32 slot = s.chosen[place];
    return Winner{s.list.scores[slot], list.index_in(slot, window)};
  };
  if constexpr (Config::kSort == Sort::value) {
    sort_keys(count, [&](u32 place) {
      const Winner winner = chosen_at(place);
      return key_of_ordinal(winner.ordinal, precedence(winner.index));
    });
    write_row(params, row, window, count, [&](u32 place) {
      return Winner{ordinal_of(s.sorted[place]), precedence(index_of(s.sorted[place]))};
    });
  } else {
    write_row(params, row, window, count, chosen_at);
  }
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerMultiprocessor)
    sampling_rt_topk(const __grid_constant__ TopKParams params) {
  const u32 row = cluster::index();
  const Span span = params.window(row);
  const Window window(static_cast<const char*>(params.scores) +
                          (row * params.row_stride + span.start) * kElementBytes,
                      span.length);
  const bool is_short = kShape.vocab <= kShortRow || span.length <= kShortRow;
  own_bins() = {};
  wait_for_earlier_kernels();
  if (is_short && cluster::rank() != 0) return;

  const List list = is_short ? list_short_row(window) : list_long_row(window);
  let_next_kernel_start();
  if (cluster::rank() == 0) select(params, row, window, list);
  if (!is_short) cluster::leave();
}

}  // namespace srt
