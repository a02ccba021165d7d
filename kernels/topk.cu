// The k best scores of each row. One cluster of blocks takes a row: list the candidates, find the
// k-th among them, write.
#include "topk/list.cuh"
#include "topk/output.cuh"

namespace srt {
namespace {

using namespace topk;

/// On an H200, a long row is 2 us slower with the registers and the L1 of half a multiprocessor.
constexpr u32 kResidentBlocks =
    resident_blocks(kShape.arch, kShape.shared_bytes(), kShape.vocab <= kShortRow ? 3 : 1);

struct Storage {
  union {
    Slots slots;              ///< Until the chosen ones are in registers.
    Key sorted[kCandidates];  ///< From then on.
  };
  union {
    ThresholdSearch search;  ///< Until the last threshold is found.
    u16 chosen[kSelected];   ///< From then on: the slots that reach it.
  };
  Collector::Storage collector;
  u32 warp_totals[kWarps];
};
static_assert(sizeof(Storage) <= kShape.shared_bytes());

void select(Storage& s, const TopKParams& params, u32 row, const Window& window, const List& list) {
  const Interval range = s.search.likely_range(list.threshold, list.own_max);
  const auto for_each_score = [&](auto visit) { list.for_each_score(s.slots, visit); };
  const Key threshold =
      list.size <= kSelected
          ? 0
          : s.search.find<Scope::block>(for_each_score, range, list.size - 1, {kSelected, 0});
  choose(s.slots, list.size, threshold, s.warp_totals, s.chosen);

  const u32 count = lesser(list.size, kSelected);
  const auto chosen_at = [&](u32 place) {
    const u32 slot = s.chosen[place];
    return Selected{s.slots.scores[slot], list.index_in(s.slots, slot, window)};
  };
  if constexpr (Config::kSort == Sort::value) {
    sort_keys(s.sorted, count, [&](u32 place) {
      const Selected selected = chosen_at(place);
      return key_of_ordinal(selected.ordinal, precedence(selected.index));
    });
    write_row(params, row, window, count, [&](u32 place) {
      return Selected{ordinal_of(s.sorted[place]), precedence(index_of(s.sorted[place]))};
    });
  } else {
    write_row(params, row, window, count, chosen_at);
  }
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks)
    sampling_rt_topk(const __grid_constant__ TopKParams params) {
  Storage& s = ptx::dynamic_shared<Storage>();
  const u32 row = cluster::index();
  const Span span = params.window(row);
  const Window window(static_cast<const char*>(params.scores) +
                          (row * params.row_stride + span.start) * kElementBytes,
                      span.length);
  const bool is_short = kShape.vocab <= kShortRow || span.length <= kShortRow;
  s.search.clear();
  wait_for_earlier_kernels();
  if (is_short && cluster::rank() != 0) return;

  const List list = is_short ? list_short_row(s.slots, window)
                             : list_long_row(s.collector, s.slots, s.search, window);
  let_next_kernel_start();
  if (cluster::rank() == 0) select(s, params, row, window, list);
  if (!is_short) cluster::leave();
}

}  // namespace srt
