// From a scanned row to its token, for a cluster of blocks: bound the candidates, cut, draw.
#pragma once

#include "sample/begin.cuh"
#include "sample/long_ranking.cuh"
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

/// One loop asks every question, so that the kernel holds one copy of the ranking's code.
inline u32 draw_from_long(LongRanking ranking) {
  Cut cut(shared().request, shared().filters, Config::kAllTies);
#pragma unroll 1
  while (true) {
    const u64 random = draws() ? shared().random.low : 0;
    const Prefix prefix = ranking.prefix(cut.settled() ? cut.draw(random) : cut.question(),
                                         cut.rate(), cut.settled() ? 0 : random);
    if (cut.settled()) return index_of(prefix.last);
    cut.answer(prefix);
    if (cut.settled()) keep(cut.kept(), ranking.listed());
    if (cut.settled() && !draws()) return 0;
  }
}

/// For one warp. kUnknownToken if the cut runs past the candidates.
inline u32 draw_from_short(ShortRanking ranking, u32 size) {
  Cut cut(shared().request, shared().filters, Config::kAllTies);
#pragma unroll 1
  do {
    const Prefix prefix = ranking.prefix(cut.question(), cut.rate());
    if (prefix.end == End::unknown) return kUnknownToken;
    cut.answer(prefix);
  } while (!cut.settled());
  keep(cut.kept(), size);
  return draws() ? ranking.token_at(cut.draw(shared().random.low).mass) : 0;
}

/// As `gather_head`, but it raises `floor` once if the list overflows.
inline u32 gather_from(Row row, float& floor) {
#pragma unroll 1
  while (true) {
    const u32 size = gather_head(row, floor);
    if (!kGathersAgain || size <= kCandidates || !(shared().higher_floor > floor)) return size;
    floor = shared().higher_floor;
    discard_head();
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
    if (kKeepsCut && threadIdx.x == 0) shared().candidates[0] = key_of(scan.top, token);
    keep(Kept::only(scan.top, token), 1);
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
  if (threadIdx.x == 0) shared().filters = filters;  // They would take nine registers.
  Bound bound = bound_for(filters.widest(), scan, weigher.rate, mass);
  u32 size = kAnyCount;
  if (warp::uniform(bound.hopeless)) {
    __syncthreads();
  } else {
    size = gather_from(row, bound.hoped);
  }
  if (size <= kShortList) {
    ShortRanking::sort(size);
    if (warp::index() == 0) {
      const u32 token = draw_from_short(ShortRanking(size, scan.top, bound.hoped), size);
      if (warp::lane() == 0) shared().token = token;
    }
    __syncthreads();
    if (shared().token != kUnknownToken) return shared().token;
    size = kAnyCount;
  }
  return draw_from_long(LongRanking(row, scan.top, bound, size));
}

}  // namespace detail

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
