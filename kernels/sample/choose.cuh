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

/// Ranks the gathered head of a row, and then the row itself once a prefix runs past the head.
class LongRanking {
 public:
  /// With a size above kCandidates there is no head.
  LongRanking(Row row, float top, Bound bound, u32 size)
      : list_(size, {bound.hoped, top}, top), row_(row, top, bound.expected), top_(top),
        listed_(size <= kCandidates ? size : 0) {}

  u32 listed() const { return listed_; }

  Prefix prefix(Limit limit, Rate rate, u64 next) {
#pragma unroll 1
    for (;; listed_ = 0) {
      Tally before{0, 0};
      if (listed_ == 0) {
        const Lead lead = row_.narrow(limit, rate, next);
        if (lead.count == 0) return lead.passed;
        before = {lead.passed.count, lead.passed.mass};
        list_ = ListRanking(row_.candidates(), lead.values, top_, lead.count);
      }
      const Prefix rest = list_.prefix(remainder(limit, before), rate);
      if (rest.end != End::unknown) return after(before, rest);
    }
  }

 private:
  ListRanking list_;
  RowRanking row_;
  float top_;
  u32 listed_;
};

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
  const Bound bound = bound_for(filters.widest(), scan, weigher.rate, mass);
  u32 size = kAnyCount;
  if (warp::uniform(bound.hopeless)) {
    __syncthreads();
  } else {
    size = gather_head(row, bound.hoped);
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

/// Reads the parameters of row `index` into shared memory, and clears what later steps count into. A
/// single thread calls request(), and one of another warp preparation(), so the two run side by side.
/// What needs no global memory is done before the wait for earlier kernels.
template <class MakeRequest, class MakePreparation>
void begin(const PreparationParams& lists, u32 index, Row row, MakeRequest request, MakePreparation preparation) {
  Storage& s = shared();
  if (threadIdx.x < kClassBins) s.class_bins[threadIdx.x] = {0, 0};
  if (threadIdx.x < kClasses) s.own_class_top[threadIdx.x] = s.class_top[threadIdx.x] = 0;
  if (threadIdx.x < kShortList) s.candidates[threadIdx.x] = 0;
  if (threadIdx.x == 0) s.request = request();
  if (threadIdx.x == 2 * warp::kLanes) {
    s.own_saw_nan = s.saw_nan = s.hot_count = s.own_candidates = s.bin_size = 0;
    s.bound = s.first_match = ~0U;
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
  begin(params.preparation, index, row,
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
