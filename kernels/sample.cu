// Logits to token ids. One cluster of blocks makes one draw: scan the row, bound the candidates,
// cut, draw.
#include "sample/bound.cuh"
#include "sample/row_ranking.cuh"
#include "sample/short_ranking.cuh"
#include "sample/unfiltered.cuh"

namespace srt {
namespace {

constexpr u32 kUnknownToken = ~0U;

/// Starts the row's first tiles on their way, reads its parameters meanwhile, and clears what later
/// steps count into.
void prepare(const SampleParams& params, Row row, u32 index, u32 draw) {
  Storage& s = shared();
  row.prefetch(warp::index());
  s.class_bins[threadIdx.x] = 0;
  if (threadIdx.x < kClasses) s.own_class_top[threadIdx.x] = s.class_top[threadIdx.x] = 0;
  // Three warps, so that the three run side by side.
  if (threadIdx.x == 0) s.request = request_of(params, index, Config::kOrder, kVocab);
  if (threadIdx.x == warp::kLanes) s.random = params.random(index, draw);
  if (threadIdx.x == 2 * warp::kLanes) {
    s.own_saw_nan = s.saw_nan = s.hot_count = s.own_candidates = s.bin_size = 0;
    s.bound = s.first_match = ~0U;
  }
  __syncthreads();
}

template <class Ranking>
u32 cut_and_draw(Ranking ranking, const Filters& filters) {
  Cut cut(shared().request, filters, Config::kAllTies);
#pragma unroll 1
  while (true) {
    const Limit question = cut.settled() ? cut.draw(shared().random.low) : cut.question();
    const Prefix prefix = ranking.prefix(question, cut.rate());
    if (prefix.end == End::unknown) return kUnknownToken;
    if (cut.settled()) return index_of(prefix.last);
    cut.answer(prefix);
  }
}

u32 draw_from_candidates(u32 size, ValueRange values, const Filters& filters) {
  if (size > kCandidates) return kUnknownToken;
  if (size > kShortList) return cut_and_draw(ListRanking(size, values, values.high), filters);
  ShortRanking::sort(size);
  if (warp::index() == 0) {
    const u32 token = cut_and_draw(ShortRanking(size, values.high, values.low), filters);
    if (warp::lane() == 0) shared().token = token;
  }
  __syncthreads();
  return shared().token;
}

/// A ranking from the lowest floor holds every token, so this ends by the second round.
/// Kept out of line so that its registers cause no spills on the usual path.
__noinline__ u32 draw_from_row(Row row, float top, float floor, Filters filters) {
#pragma unroll 1
  while (true) {
    const u32 token = cut_and_draw(RowRanking(row, top, floor), filters);
    if (token != kUnknownToken) return token;
    floor = -kLargestFloat;
  }
}

/// The token, in the first warp.
u32 choose(Row row, const Scan& scan) {
  const Request& request = shared().request;
  if (scan.top == -infinity()) return 0;
  if (request.greedy) return first_token(row, scan.top);

  const Weigher weigher{request.nucleus_rate, scan.top};
  const bool by_tiles = request.needs_row_mass(Config::kOrder) && scan.top < infinity();
  if (by_tiles && !request.has_filter()) return draw_unfiltered(row, weigher, shared().random);

  const u64 mass = by_tiles ? row_mass(weigher) : 0;
  const Filters filters = filters_of(request, Config::kOrder, scan.top, mass);
  const Bound bound = bound_for(filters.widest(), scan, weigher.rate, mass);
  if (!bound.hopeless) {
    const u32 size = gather_head(row, bound.hoped);
    const u32 token = draw_from_candidates(size, {bound.hoped, scan.top}, filters);
    if (token != kUnknownToken) return token;
  }
  return draw_from_row(row, scan.top, bound.expected, filters);
}

void report(const SampleParams& params, u32 row, float top) {
  const u32 status = (shared().saw_nan != 0 ? kStatusNan : 0) |
                     (top == -infinity() ? kStatusEmpty : 0) |
                     (shared().request.invalid ? kStatusBadParameter : 0);
  report_status(params.status, params.marks, row, status);
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kThreads, 2)
    sampling_rt_sample(const __grid_constant__ SampleParams params) {
  const u32 output = cluster::index();
  const u32 index = params.draws == 1 ? output : output / params.draws;
  const u32 draw = output - index * params.draws;
  const Row row(static_cast<const char*>(params.logits) +
                index * params.row_stride * kElementBytes);

  prepare(params, row, index, draw);
  const Request& request = shared().request;
  const Scan scan = scan_row(row, request.needs_row_mass(Config::kOrder), request.nucleus_rate);

  const u32 token = choose(row, scan);
  if (cluster::rank() == 0 && threadIdx.x == 0) params.write_token(output, token);
  if (cluster::rank() == 0 && threadIdx.x == warp::kLanes && draw == 0)
    report(params, index, scan.top);
  cluster::leave();
}

}  // namespace srt
