// Cuts a row that has extra stages on, and draws from what is left.
//
// The first warp takes the stages in turn. It answers a question by itself while a short list holds
// the answer. For anything more it posts a job, which every warp of the cluster then works on. The
// other warps do nothing else. Every block's first warp asks the same questions.
#pragma once

#include "sampler/worker.cuh"

namespace srt::sampler {

/// The Ranking of a StagedCut. For the first warp. Every branch of the cut leads to barriers, so
/// all that comes out of memory here goes through warp::uniform.
class Foreman {
 public:
  static constexpr bool kHoldsTopK = false;

  Foreman(Worker worker, bool has_gathered)
      : worker_(worker),
        summed_(Worker::s().request.first_sums),
        summed_inv_temp_(Worker::s().request.top_p_inv_temp),
        summed_from_(key_of(Worker::row_max(), 0)) {
    if (has_gathered) take_candidates();
  }

  Prefix prefix(Limit limit, Measure measure) {
    const Prefix found = find(limit, measure);
    return {static_cast<End>(warp::uniform(static_cast<u32>(found.end))),
            warp::uniform(found.count), warp::uniform(found.mass), warp::uniform(found.last)};
  }

  Totals totals(TileSums sums, InverseTemperature inv_temp, Key first) {
    if constexpr (Worker::kSumsTilesAgain) {
      const bool same =
          sums == TileSums::spread
              ? sums == summed_
              : inv_temp == summed_inv_temp_ && (sums == summed_ || summed_ == TileSums::entropy);
      if (warp::uniform(!same || first != summed_from_)) {
        post({Job::Kind::sum_tiles, {}, {Quantity::weight, inv_temp}, 0, first, sums, same});
        summed_ = sums;
        summed_inv_temp_ = inv_temp;
        summed_from_ = first;
      }
    }
    const Totals found =
        add_tiles(sums, Worker::s().tiles, staged().moments, {inv_temp, value_of(first)});
    row_mass_ = found.mass;
    return {found.mass, found.moment, found.count, warp::uniform(found.deviation)};
  }

  /// How many candidates there are, if they include every token of the last answer; or else 0.
  u32 listed() const { return is_short_ ? staged().gathered.size : staged().ranking.listed; }

  void post(const Job& job) const {
    if (warp::lane() == 0) staged().job = job;
    Worker::wait();
    if (job.kind != Job::Kind::done) worker_.work();
  }

 private:
  void take_candidates() {
    const Gathered head = staged().gathered;
    needs_gather_ = has_ranking_ = false;
    is_short_ = head.is_short;
    if (is_short_)
      short_ = {Worker::scratch().head.short_list, head.size, Worker::row_max(),
                head.thresholds.gather};
  }

  __noinline__ Prefix find(Limit limit, Measure measure) {
    Prefix found{};
#pragma unroll 1
    do {
      if (warp::uniform(needs_gather_)) {
        const Limit wanted{limit.count, limit.mass, fmaxf(limit.threshold, lower_)};
        post({Job::Kind::gather, wanted, measure, row_mass_, 0, {}, !may_gather_again_});
        take_candidates();
      }
      found = warp::uniform(is_short_) ? short_.prefix(limit, measure) : Prefix{End::unknown};
      if (warp::uniform(found.end == End::unknown)) found = find_by_jobs(limit, measure, found);
    } while (warp::uniform(found.end == End::unknown));
    return found;
  }

  /// `head` is what the short list had, if anything. A prefix that runs a little past the
  /// candidates stays unknown, and asks for one more gather, which reads only the hot groups.
  /// Ranking the row reads all of it twice, and takes the place of the groups' maxima.
  Prefix find_by_jobs(Limit limit, Measure measure, Prefix head) {
    if (!has_ranking_ && warp::lane() == 0) staged().ranking = Worker::new_ranking().memory();
    __syncwarp();
    has_ranking_ = true;
    is_short_ = false;
    if (warp::uniform(staged().ranking.listed != 0)) {
      post({Job::Kind::rank_list, limit, measure});
      head = staged().answer;
      if (warp::uniform(head.end != End::unknown)) return head;
    }
    lower_ = threshold_within_list({measure.inv_temp, measure.anchor}, limit, head,
                                   staged().gathered.thresholds.gather);
    needs_gather_ = may_gather_again_ && lower_ > -infinity();
    may_gather_again_ = false;
    if (warp::uniform(needs_gather_)) return head;
    post({Job::Kind::rank, limit, measure});
    return staged().answer;
  }

  Worker worker_;
  ShortRanking<Measure> short_;
  TileSums summed_;  ///< What the tiles hold, with the next two.
  InverseTemperature summed_inv_temp_;
  Key summed_from_;
  u64 row_mass_ = 0;
  float lower_ = -infinity();  ///< Where to gather again from.
  bool needs_gather_ = true;
  bool has_ranking_ = false;  ///< In shared memory, of the latest candidates.
  bool may_gather_again_ = true;
  bool is_short_ = false;
};

/// The Ranking of a StagedCut whose leading top-k is in the short list. That is the usual case, and
/// it needs no job, so it stays in the registers of the first warp.
struct TopKList {
  static constexpr bool kHoldsTopK = true;

  void weigh(const Measure& measure) { list.weigh_by(measure); }
  Prefix prefix(Limit limit, const Measure& /*measure*/) const { return list.prefix(limit); }
  u64 sum(u32 count, const Measure& measure) const { return list.sum(count, measure); }

  /// Only top-n-sigma may come before that top-k. For any warp, ahead of the cut.
  static void prepare(float row_max) {
    const RowStorage& s = Worker::s();
    if (!kSumsSpread || !warp::uniform(s.request.first_sums == TileSums::spread)) return;
    const Totals all = add_tiles(TileSums::spread, s.tiles, staged().moments, {{}, row_max});
    if (warp::lane() == 0) staged().deviation = all.deviation;
  }

  static Totals totals(TileSums /*sums*/, InverseTemperature /*inv_temp*/, Key /*first*/) {
    return {0, 0, 0, staged().deviation};
  }

  ShortRanking<Measure> list;
};

/// Leaves the results of a cut in shared memory. For the first warp, as are the next two.
inline void publish(const Survivors& survivors, u32 listed, u32 token) {
  if (warp::lane() != 0) return;
  RowStorage& s = Worker::s();
  staged().survivors = survivors;
  s.kept = survivors.kept;
  s.listed = listed;
  s.token = token;
}

inline void cut_top_k_list(TopKList ranking, u32 size, float row_max, bool draws) {
  const Survivors survivors =
      StagedCut<Weigher, TopKList>(staged().stages, Config::kTies, row_max, ranking)
          .run(Config::kChain);
  const u64 point = draws ? survivors.draw(Worker::s().proposals.random().low).mass : 1;
  publish(survivors, size, ranking.list.token_at(point));
}

__noinline__ inline void lead_staged_cut(Worker worker, bool has_gathered, bool draws) {
  RowStorage& s = Worker::s();
  Foreman foreman(worker, has_gathered);
  const Survivors survivors =
      StagedCut<Weigher, Foreman>(staged().stages, Config::kTies, Worker::row_max(), foreman)
          .run(Config::kChain);
  const u32 listed = survivors.open ? 0 : foreman.listed();
  u32 token = 0;
  if (warp::uniform(draws && !survivors.open)) {
    token = index_of(
        foreman.prefix(survivors.draw(s.proposals.random().low), survivors.weights()).last);
  }
  publish(survivors, listed, token);
  foreman.post({Job::Kind::done});
}

/// Returns the token if it `draws`, in every thread. For the whole cluster, after the scan. The
/// barriers show ptxas that warps enter and leave it whole.
__noinline__ inline u32 cut_by_stages(Worker worker, bool has_gathered, bool draws) {
  __syncthreads();
  RowStorage& s = Worker::s();
  if (warp::index() == 0) {
    lead_staged_cut(worker, has_gathered, draws);
  } else {
#pragma unroll 1
    while (Worker::wait()) worker.work();
  }
  u32 token = s.token;
  const Survivors& survivors = staged().survivors;
  if (Worker::kSumsTilesAgain && warp::uniform(draws && survivors.open)) {
    Request unfiltered{};
    unfiltered.top_p = 1;
    unfiltered.top_p_inv_temp = InverseTemperature::of(survivors.temperature);
    token = s.proposals.draw(s.rest_of(Worker::row()), s.tiles, Worker::scratch().groups, s.sums,
                             unfiltered, value_of(survivors.first));
  }
  __syncthreads();
  return token;
}

}  // namespace srt::sampler
