// From a row to its token, for a cluster of blocks: begin, scan, then choose.
#pragma once

#include "sampler/staged.cuh"

namespace srt::sampler {

/// What Sampler::choose is asked for.
struct Wanted {
  u32 draw_version;  ///< 0 for no token.
  bool cut;          ///< Only with kKeepsCut.
  u32 leading = 0;   ///< How many of the kept tokens will be listed.
};

/// A kernel says what it needs through `Policy`:
///   kResidentBlocks   how many of its blocks share a multiprocessor
///   kKeepsCut         whether more follows the draw, which needs the token and the cut everywhere
///   kKeepsTileMaxima  whether it reads the tiles' maxima, even if the request needs no sums
template <class Policy>
class Sampler {
 public:
  Sampler(RowStorage& storage, ScratchStorage& scratch) : s_(storage), scratch_(scratch) {}

  /// Sets the bits that `choose` draws with, which the second warp gets from source(). It comes
  /// before `begin`.
  template <class Source>
  void set_random(Source source) const {
    if (const u32 attempt = threadIdx.x - warp::kLanes; attempt <= kProposals)
      s_.proposals.set_random(attempt, source().bits(attempt));
  }

  /// Clears every phase, and reads the row's parameters into shared memory. Threads of four warps
  /// call request(), preparation(), bans() and history(), so that those run side by side. It waits
  /// for earlier kernels, as late as it can. `params` and `index` serve only to prefetch.
  template <class MakeRequest, class MakePreparation, class MakeBans, class MakeHistory>
  void begin(const DistributionParams& params, u32 index, Row row, MakeRequest request,
             MakePreparation preparation, MakeBans bans, MakeHistory history) const {
    s_.classes.clear();
    s_.candidates.clear();
    s_.argmax.clear();
    s_.proposals.clear();
    scratch_.groups.clear();
    scratch_.head.threshold.clear();
    scratch_.last_bin.clear();
    if (threadIdx.x == 0) s_.request = request();
    if (Config::kKept && clears_words()) s_.leading = -infinity();
    s_.preparer.start_row(row.address(), preparation, bans, history);
    wait_for_earlier_kernels();
    Preparer::prefetch_lists(params, index);
    row.prefetch_first_tiles();
    Preparer::clear();
    __syncthreads();
    if constexpr (Preparer::kActs) {
      if (threadIdx.x == 0 && s_.preparer.has_invalid_parameter())
        s_.request = greedy_request(true);
      s_.preparer.finish_start();
      __syncthreads();
    }
  }

  /// The same for row `index` of a batch, which it returns. Its request passes through adjust().
  /// Each `draw` of a row has a coin of its own for XTC.
  template <class Adjust>
  Row begin(const DistributionParams& params, u32 index, Adjust adjust, u32 draw = 0) const {
    const SourceRow source = params.source(index);
    const Row row(params.logits, source.index * params.row_stride);
    begin(
        params, index, row,
        [&] {
          return source.invalid ? greedy_request(true)
                                : adjust(request_at(params, Step::of(index, draw)));
        },
        [&] { return params.preparation_at(Step::of(index)); },
        [&] { return params.bans_at(Step::of(index)); },
        [&] { return params.history_at(Step::of(index)); });
    return row;
  }

  Row begin(const DistributionParams& params, u32 index) const {
    return begin(params, index, [](const Request& request) { return request; });
  }

  /// For the thread that `begin` calls request() in.
  static Request request_at(const DistributionParams& params, Step step) {
    if constexpr (kStaged)
      return staged_request_of(params, step, Config::kChain, kVocab, staged().stages);
    return request_of(params, params.slot(step.row), Config::kChain, kVocab);
  }

  /// The arguments are as for scan_row.
  template <class Before, class After>
  Scan scan(Row row, Before before, After after, bool summed_before = false) const {
    return scan_row<Policy>(row, s_.request, scratch_.groups, s_.classes, s_.tiles,
                            staged().moments, before, after, summed_before);
  }

  Scan scan(Row row) const {
    return scan(row, [](u32, const auto&) {}, [](u32, u32) {});
  }

  /// The token is in the first warp, or with kKeepsCut in all.
  __forceinline__ u32 choose(Row row, const Scan& scan, Wanted wanted) const {
    const u32 token = find_token(row, scan, wanted);
    if constexpr (Policy::kKeepsCut) __syncthreads();
    return token;
  }

  /// After `choose`, if the cut was wanted. It is for the row that RowStorage::rest_of gives.
  Distribution<Weigher> distribution(float row_max) const {
    return {s_.weigher(row_max), s_.temperature(), s_.kept};
  }

  /// After `scan`.
  u32 status(float row_max) const {
    return (s_.classes.has_nan() ? kStatusNan : 0) | (row_max == -infinity() ? kStatusEmpty : 0) |
           (s_.request.invalid ? kStatusBadParameter : 0) | s_.preparer.status();
  }

 private:
  static constexpr u32 kUnknownToken = ~0U;

  /// A call to the long ranking saves a fifth of the time to compile, and keeps a kernel with a
  /// mask from spilling in its scan. Other kernels would spill what they hold across the call.
  static constexpr bool kRanksOutOfLine =
      Policy::kResidentBlocks > 1 && (Preparer::kActs || !Policy::kKeepsCut);

  __forceinline__ u32 find_token(Row row, const Scan& scan, Wanted wanted) const {
    const Request& request = s_.request;
    if constexpr (kStaged) {
      if (warp::uniform(request.staged && !request.has_top_k() && scan.max > -infinity()))
        return cut_by_stages({scratch_, row, scan}, false, wanted.draw_version != 0);
      if (threadIdx.x == 0) staged().survivors = {key_of(scan.max, 0), 0, request.temperature};
    }
    if (scan.max == -infinity()) {
      keep(Kept::nothing());
      return 0;
    }
    if (request.greedy) {
      const u32 token = s_.argmax.find<Policy::kKeepsCut>(row, scratch_.groups, scan.max);
      if (Policy::kKeepsCut && threadIdx.x == 0) s_.candidates.set_only(key_of(scan.max, token));
      keep(Kept::only(scan.max, token), 1);
      return token;
    }

    // These are read again from shared memory, since the proposals leave no registers for them.
    const auto weigher = [&] { return Weigher{request.top_p_inv_temp, scan.max}; };
    const auto by_tiles = [&] {
      return request.needs_row_mass && !(kStaged && request.staged) && scan.max < infinity();
    };
    const bool draws = wanted.draw_version != 0;
    u32 proposed = Proposals::kNone;
    if (draws && by_tiles() && (!request.has_filter() || proposes(request, wanted.draw_version))) {
      proposed = s_.proposals.draw(row, s_.tiles, scratch_.groups, s_.sums, request, scan.max);
      if (proposed != Proposals::kNone && !wanted.cut) return proposed;
    }

    const u64 mass = by_tiles() ? row_mass(s_.sums, s_.tiles, weigher()) : 0;
    if (by_tiles() && !request.has_filter()) {
      keep({last_key(), mass});
      return proposed;
    }
    const Filters filters = filters_of(request, Config::kChain, Config::kInput, scan.max, mass);
    if (threadIdx.x == 0) s_.filters = filters;
    Thresholds thresholds = scratch_.head.threshold.find(filters.widest(), scan, s_.classes,
                                                         weigher(), mass, wanted.leading);
    if (Config::kKept && threadIdx.x == 0) s_.leading = scratch_.head.threshold.leading();
    u32 size =
        gather_head(s_, scratch_, row, thresholds, [max = scan.max] { TopKList::prepare(max); });
    const bool is_short = ShortList::suits(size, filters.widest());
    ShortList& storage = scratch_.head.short_list;
    if (is_short) storage.sort(s_.candidates, size);
    if (kStaged && warp::uniform(request.staged)) {
      if (Config::kChain.has(Stage::top_k) &&
          warp::uniform(is_short && storage.holds(filters.widest(), size, thresholds.gather))) {
        if (warp::index() == 0)
          cut_top_k_list({{storage, size, scan.max, thresholds.gather}}, size, scan.max, draws);
        __syncthreads();
        return s_.token;
      }
      if (threadIdx.x == 0) staged().gathered = {size, thresholds, is_short};
      return cut_by_stages({scratch_, row, {scan.max}}, true, draws);
    }
    if (is_short) {
      if (warp::index() == 0) {
        const u32 token =
            draw_from_short({storage, size, scan.max, thresholds.gather}, size, draws);
        if (warp::lane() == 0) s_.token = token;
      }
      __syncthreads();
      if (s_.token != kUnknownToken) return s_.token;
      if (size <= kShortList) size = kAnyCount;
    }
    const ValueRange head{thresholds.gather, scan.max};
    if constexpr (kRanksOutOfLine)
      return draw_from_long_out_of_line(s_, scratch_, row, head, thresholds.safe, size, draws);
    else
      return draw_from_long(row, head, thresholds.safe, size, draws);
  }

  /// The barriers show ptxas that warps enter and leave it whole.
  __noinline__ static u32 draw_from_long_out_of_line(RowStorage& s, ScratchStorage& scratch,
                                                     Row row, ValueRange head, float safe, u32 size,
                                                     bool draws) {
    __syncthreads();
    const u32 token = Sampler(s, scratch).draw_from_long(row, head, safe, size, draws);
    __syncthreads();
    return token;
  }

  Cut new_cut() const { return {s_.request, s_.filters, Config::kTies}; }

  /// For one warp. kUnknownToken if the cut runs past the candidates.
  u32 draw_from_short(ShortRanking<InverseTemperature> ranking, u32 size, bool draws) const {
    Cut cut = new_cut();
#pragma unroll 1
    do {
      const Prefix prefix = ranking.prefix(cut.question(), cut.inv_temp());
      if (prefix.end == End::unknown) return kUnknownToken;
      cut.answer(prefix);
    } while (!cut.settled());
    keep(cut.kept(), size);
    if (!draws) return 0;
    const u32 proposed = s_.proposals.first_kept(cut.kept().last);
    const u32 drawn = ranking.token_at(cut.draw(s_.proposals.random().low).mass);
    return proposed != Proposals::kNone ? proposed : drawn;
  }

  /// One loop asks every question, so that the kernel holds one copy of the ranking's code.
  u32 draw_from_long(Row row, ValueRange head, float safe, u32 size, bool draws) const {
    auto ranking = long_ranking<InverseTemperature>(s_, scratch_, row, head, safe, size,
                                                    s_.summed_tiles(), Policy::kKeepsCut);
    Cut cut = new_cut();
#pragma unroll 1
    while (true) {
      const u64 random = draws ? s_.proposals.random().low : 0;
      const Prefix prefix = ranking.prefix(cut.settled() ? cut.draw(random) : cut.question(),
                                           cut.inv_temp(), cut.settled() ? 0 : random);
      if (cut.settled()) return index_of(prefix.last);
      cut.answer(prefix);
      u32 proposed = Proposals::kNone;
      if (cut.settled()) {
        keep(cut.kept(), ranking.listed());
        proposed = draws ? s_.proposals.first_kept(cut.kept().last) : 0;
      }
      if (warp::uniform(proposed != Proposals::kNone)) return proposed;
    }
  }

  void keep(Kept kept, u32 listed = 0) const {
    if (Policy::kKeepsCut && threadIdx.x == 0) {
      s_.kept = kept;
      s_.listed = listed;
    }
  }

  RowStorage& s_;
  ScratchStorage& scratch_;
};

}  // namespace srt::sampler
