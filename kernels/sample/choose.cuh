// One row from start to end, for a cluster of blocks: begin, scan, bound the candidates, cut, draw.
#pragma once

#include "sample/bound.cuh"
#include "sample/row_ranking.cuh"
#include "sample/short_ranking.cuh"
#include "sample/unfiltered.cuh"

namespace srt {
namespace detail {

constexpr u32 kUnknownToken = ~0U;

inline bool draws() {
  return Config::kOp == Op::sample || (Config::kOp == Op::verify && shared().draws);
}

inline void keep(Kept kept, u32 listed = 0) {
  if (kKeepsCut && threadIdx.x == 0) {
    shared().kept = kept;
    shared().listed = listed;
  }
}

template <class Ranking>
u32 cut_and_draw(Ranking ranking, const Filters& filters, u32 listed) {
  Cut cut(shared().request, filters, Config::kAllTies);
#pragma unroll 1
  while (true) {
    const Limit question = cut.settled() ? cut.draw(shared().random.low) : cut.question();
    const Prefix prefix = ranking.prefix(question, cut.rate());
    if (prefix.end == End::unknown) return kUnknownToken;
    if (cut.settled()) return index_of(prefix.last);
    cut.answer(prefix);
    if (cut.settled()) keep(cut.kept(), listed);
    if (cut.settled() && !draws()) return 0;
  }
}

inline u32 draw_from_candidates(u32 size, ValueRange values, const Filters& filters) {
  if (size > kCandidates) return kUnknownToken;
  if (size > kShortList) return cut_and_draw(ListRanking(size, values, values.high), filters, size);
  ShortRanking::sort(size);
  if (warp::index() == 0) {
    const u32 token = cut_and_draw(ShortRanking(size, values.high, values.low), filters, size);
    if (warp::lane() == 0) shared().token = token;
  }
  __syncthreads();
  return shared().token;
}

/// A ranking from the lowest floor holds every token, so this ends by the second round.
/// Kept out of line so that its registers cause no spills on the usual path.
__noinline__ inline u32 draw_from_row(Row row, float top, float floor, Filters filters) {
#pragma unroll 1
  while (true) {
    const u32 token = cut_and_draw(RowRanking(row, top, floor), filters, 0);
    if (token != kUnknownToken) return token;
    floor = -kLargestFloat;
  }
}

inline u32 find_token(Row row, const Scan& scan) {
  const Request& request = shared().request;
  if (scan.top == -infinity()) {
    keep(Kept::nothing());
    return 0;
  }
  if (request.greedy) {
    const u32 token = first_token(row, scan.top);
    keep(Kept::only(scan.top, token));
    return token;
  }

  const Weigher weigher{request.nucleus_rate, scan.top};
  const bool by_tiles = request.needs_row_mass(Config::kOrder) && scan.top < infinity();
  if (by_tiles && !request.has_filter()) {
    const u32 token = draws() ? draw_unfiltered(row, weigher, shared().random) : 0;
    if constexpr (kKeepsCut) keep({last_key(), row_mass(shared().tiles, weigher)});
    return token;
  }

  const u64 mass = by_tiles ? row_mass(shared().tiles, weigher) : 0;
  const Filters filters = filters_of(request, Config::kOrder, Config::kInput, scan.top, mass);
  const Bound bound = bound_for(filters.widest(), scan, weigher.rate, mass);
  if (!bound.hopeless) {
    const u32 size = gather_head(row, bound.hoped);
    const u32 token = draw_from_candidates(size, {bound.hoped, scan.top}, filters);
    if (token != kUnknownToken) return token;
  }
  return draw_from_row(row, scan.top, bound.expected, filters);
}

}  // namespace detail

/// Starts what a row reads first on its way from memory.
inline void prefetch(const PreparationParams& params, u32 index, Row row) {
  if constexpr (kEdits) {
    constexpr u32 kLines = kThreads / 4;
    const u32 which = warp::index() * warp::kLanes / kLines;
    const Table& table = which == 0   ? params.bias_ids
                         : which == 1 ? params.bias_values
                         : which == 2 ? params.prompt
                                      : params.output;
    const u32 byte = threadIdx.x % kLines * 128;
    if (byte / table.element_bytes() < table.width)
      ptx::prefetch_to_l1(static_cast<const char*>(table.row(index)) + byte);
  }
  row.prefetch(warp::index());
  if (cluster::size() > 2) row.prefetch(warp::index() + kWarps);  // Few rows, so L2 has room.
}

/// Reads a row's parameters into shared memory, and clears what later steps count into. A single
/// thread calls request(), and one of another warp preparation(), so the two run side by side.
template <class MakeRequest, class MakePreparation>
void begin(MakeRequest request, MakePreparation preparation) {
  Storage& s = shared();
  s.class_bins[threadIdx.x] = {0, 0};
  if (threadIdx.x < kClasses) s.own_class_top[threadIdx.x] = s.class_top[threadIdx.x] = 0;
  if (threadIdx.x == 0) s.request = request();
  if (threadIdx.x == 2 * warp::kLanes) {
    s.own_saw_nan = s.saw_nan = s.hot_count = s.own_candidates = s.bin_size = 0;
    s.bound = s.first_match = ~0U;
    if constexpr (kEdits) s.edits.saw_bad_id = 0;
  }
  if constexpr (kEdits) edits::clear();
  if constexpr (Config::kMask || kEdits) {
    if (threadIdx.x == 3 * warp::kLanes) s.preparation = preparation();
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
inline void begin(const DistributionParams& params, u32 index, SourceRow source) {
  begin(
      [&] {
        return source.invalid ? greedy_request(true)
                              : request_of(params, index, Config::kOrder, kVocab);
      },
      [&] { return preparation_of(params.preparation, index, index); });
}

/// The token, in the first warp at least. It draws with shared().random.
inline u32 choose(Row row, const Scan& scan) {
  const u32 token = detail::find_token(row, scan);
  if constexpr (kKeepsCut) __syncthreads();
  return token;
}

/// After `choose`, with kKeepsCut.
inline Distribution<Weigher> drawn_from(float top) {
  const Request& request = shared().request;
  return {Weigher{rate_of(request.temperature), top}, request.temperature, shared().kept};
}

inline u32 status_of(float top) {
  return (shared().saw_nan != 0 ? kStatusNan : 0) | (top == -infinity() ? kStatusEmpty : 0) |
         (shared().request.invalid ? kStatusBadParameter : 0) |
         (kEdits && shared().edits.saw_bad_id != 0 ? kStatusBadId : 0);
}

}  // namespace srt
