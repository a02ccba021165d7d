// The k best scores of each row. A team of blocks holds the row, or lists its candidates, and then
// chooses among them.
#include "topk/held.cuh"
#include "topk/list.cuh"
#include "topk/output.cuh"
#include "topk/sort.cuh"

namespace srt {
namespace {

using namespace topk;

/// A launch for short rows leaves out the end of it.
struct Storage {
  Scale scale;
  u32 sorted_count;
  u32 unmapped;
  Collector::Storage collector;
  Chooser chooser;
  Histogram histogram;
  union {
    Slot slots[kCandidates];  ///< Until the scores are chosen.
    Key sorted[kCandidates];  ///< From then on.
  };
};
static_assert(sizeof(Storage) <= kShape.shared_bytes());

/// What a block has chosen. The histogram's scratch holds their places.
struct Chosen {
  Span part;   ///< Of the output's columns.
  u32 listed;  ///< The size of the block's list, or kHeld.
};

constexpr u32 kHeld = ~0U;

/// Fits the bins to the row. It has a barrier.
Scale fit_scale(Storage& s, const Window& window, float probe, u32 k) {
  if (warp::index() == 0) {
    const Scale scale(probe, __fdividef(k, window.length()));
    if (threadIdx.x == 0) s.scale = scale;
  }
  __syncthreads();
  return s.scale;
}

Chosen choose_all(Storage& s, const Window& window) {
  __syncthreads();  // The bins have been cleared.
  for (u32 i = threadIdx.x; i < window.length(); i += blockDim.x)
    s.histogram.scratch()[i] = window.token_of(i);
  __syncthreads();
  return {{0, window.length()}, kHeld};
}

Chosen choose_held(Storage& s, const Window& window, Team team, u32 k) {
  const float probe = Scale::probe(window);
  const HeldTiles held(window, window.own_tiles(team));
  let_next_kernel_start();
  return {s.chooser.choose(s.histogram, team, held, fit_scale(s, window, probe, k), k), kHeld};
}

Chosen choose_listed(Storage& s, const Window& window, Team team, u32 k) {
  const float probe = Scale::probe(window);
  const Subsample sample(window);
  Collector(window, team).prefetch();
  const Key guess = sample.threshold(s.histogram, fit_scale(s, window, probe, k), k);
  const u32 size = list_candidates(s.collector, s.histogram, s.slots, window, guess, k);
  let_next_kernel_start();
  return {s.chooser.choose(s.histogram, team, List(window, s.slots, size), s.scale, k), size};
}

void write(Storage& s, const TopKParams& params, u32 row, const Window& window, Team team,
           Chosen chosen) {
  const Span tiles = window.own_tiles(team);
  const List list(window, s.slots, chosen.listed);
  const auto chosen_at = [&](u32 i) {
    const u32 place = s.histogram.scratch()[i];
    return chosen.listed == kHeld ? HeldTiles::at(window, tiles, place) : list.at(place);
  };
  bool unmapped = false;
  if constexpr (kSorts) {
    const u32 total = lesser(params.k, window.length());
    sort_by_rank(s.sorted, s.sorted_count, team, chosen.part.length, total, chosen_at);
    unmapped = write_part(params, row, {0, team.rank == 0 ? total : 0}, [&](u32 i) {
      return window.selected(precedence(index_of(s.sorted[i])));
    });
  } else {
    unmapped = write_part(params, row, chosen.part, chosen_at);
  }
  write_status(params, row, s.unmapped, team, unmapped);
}

template <bool kMayBeLong>
void select_in_row(const TopKParams& params) {
  Storage& s = ptx::dynamic_shared<Storage>();
  const u32 row = cluster::index();
  const Span span = params.window(row);
  const Window window(static_cast<const char*>(params.scores) +
                          (row * params.row_stride + span.start) * kElementBytes,
                      span.length);
  const bool is_short = !kMayBeLong || window.tiles() <= kWarps;
  const Team team = is_short ? Team::of_block() : Team::of_cluster();
  s.chooser.clear();
  s.histogram.clear();
  wait_for_earlier_kernels();
  if (is_short && cluster::rank() != 0) return;

  if (window.length() < params.k) write_padding(params, row, window.length());
  const bool is_held = is_short || window.tiles() <= kWarps * team.blocks;
  const Chosen chosen = window.length() <= params.k ? choose_all(s, window)
                        : is_held                   ? choose_held(s, window, team, params.k)
                                                    : choose_listed(s, window, team, params.k);
  write(s, params, row, window, team, chosen);
  if (!is_short) cluster::leave();
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kThreads, kShape.is_roomy() ? 2 : 1)
    sampling_rt_topk(const __grid_constant__ TopKParams params) {
  if constexpr (kShape.vocab > kShortRow) select_in_row<true>(params);
}

/// For launches whose rows each fit in a block. Of 16-bit scores, a multiprocessor then holds
/// three.
extern "C" __global__ void __launch_bounds__(kThreads, kElementBytes == 2 && !kSorts ? 3 : 2)
    sampling_rt_topk_short(const __grid_constant__ TopKParams params) {
  select_in_row<false>(params);
}

}  // namespace srt
