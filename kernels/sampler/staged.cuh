// Cuts a row that has extra stages on, and draws from what is left.
//
// The first warp takes the stages in turn. It answers a question by itself while a short list holds
// the answer. For anything more it posts a job, which every warp of the cluster then works on. The
// other warps do nothing else. Every block's first warp asks the same questions.
#pragma once

#include "sampler/storage.cuh"

namespace srt::sampler {

/// A thread's part in the jobs. All that the threads have in common is read from shared memory,
/// which shows ptxas that a warp's lanes agree on it.
class Worker {
 public:
  /// For the whole block, and a barrier must follow.
  Worker(const ScratchStorage& scratch, Row row, const Scan& scan) : scan_(scan) {
    if (threadIdx.x != 0) return;
    staged().row = row;
    staged().row_max = scan.max;
    staged().scratch_offset = static_cast<u32>(reinterpret_cast<const char*>(&scratch) - base());
  }

  static RowStorage& s() { return ptx::dynamic_shared<RowStorage>(); }
  static ScratchStorage& scratch() {
    return *reinterpret_cast<ScratchStorage*>(base() + staged().scratch_offset);
  }
  static Row row() { return staged().row; }
  static float row_max() { return staged().row_max; }

  /// Waits until the first warp has posted a job. False once there are no more.
  static bool wait() {
    __syncthreads();
    return warp::uniform(staged().job.kind != Job::Kind::done);
  }

  /// It ends with a barrier.
  void work() const {
    const bool has_list = warp::uniform(staged().job.kind == Job::Kind::rank_list);
    if (!has_list || !warp::uniform(rank_list())) do_job(*this);
  }

  /// Only these two stages leave the row's tail uncut.
  static constexpr bool kSumsTilesAgain = Config::kXtc || Config::kDynatemp;

 private:
  static char* base() { return &ptx::dynamic_shared<char>(); }

  /// The barriers show ptxas that warps enter and leave it whole.
  __noinline__ static void do_job(Worker worker) {
    __syncthreads();
    const Job& job = staged().job;
    const auto kind = static_cast<Job::Kind>(warp::uniform(static_cast<u32>(job.kind)));
    if (kind == Job::Kind::gather) worker.gather(job);
    if (kind == Job::Kind::rank || kind == Job::Kind::rank_list) rank(job);
    if (kSumsTilesAgain && kind == Job::Kind::sum_tiles) sum_tiles(job);
    __syncthreads();
  }

  /// As `rank`, if the list of candidates has the answer. It needs far fewer registers than that.
  __noinline__ static bool rank_list() {
    __syncthreads();
    StagedStorage& own = staged();
    ListRanking<Measure> list(s().candidates, scratch().list_histogram, scratch().last_bin,
                              row_max());
    list.memory() = own.ranking.list;
    const Prefix answer = list.prefix(own.job.limit, own.job.measure);
    __syncthreads();  // Every thread has recalled it.
    if (threadIdx.x == 0) {
      own.answer = answer;
      own.ranking.list = list.memory();
    }
    __syncthreads();
    return answer.end != End::unknown;
  }

  /// Gathers for the first question, since later ones seldom look further.
  void gather(const Job& job) const {
    StagedStorage& own = staged();
    Scan scan = scan_;
    scan.max = row_max();
    Thresholds thresholds = scratch().head.threshold.find(
        job.limit, scan, s().classes, {job.measure.inv_temp, row_max()}, job.row_mass, 0);
    if (const u32 least = warp::uniform(own.stages.min_keep);
        Config::kMinKeep && least > 1 && least <= kClasses && job.limit.count > kSmallTopK) {
      const float floor = fmaxf(s().classes.reached_by(least), -kLargestFloat);
      thresholds.safe = fminf(thresholds.safe, floor);
      thresholds.gather = fminf(thresholds.gather, floor);
    }
    const u32 size = warp::uniform(gather_head(s(), scratch(), row(), thresholds));
    const bool is_short = warp::uniform(ShortList::suits(size, job.limit));
    if (is_short) scratch().head.short_list.sort(s().candidates, size);
    if (threadIdx.x == 0) own.gathered = {size, thresholds, is_short};
  }

  static void rank(const Job& job) {
    StagedStorage& own = staged();
    const Gathered head = own.gathered;
    // The maxima of the tiles may leave out what XTC has dropped, which a ranking still counts.
    const bool has_maxima = !(Config::kXtc && own.stages.has(Stage::xtc));
    auto resumed =
        long_ranking<Measure>(s(), scratch(), row(), {head.thresholds.gather, row_max()},
                              head.thresholds.safe, head.size <= kShortList ? kAnyCount : head.size,
                              has_maxima ? s().summed_tiles() : nullptr, true);
    if (job.resumes) resumed.recall(own.ranking);
    const Prefix answer = resumed.prefix(job.limit, job.measure, 0);
    __syncthreads();  // Every thread has recalled it.
    if (threadIdx.x != 0) return;
    own.answer = answer;
    own.ranking = resumed.memory();
  }

  static void sum_tiles(const Job& job) {
    const Row rest = row().from(job.first);
    TileSummary* tiles = s().tiles;
    cluster::sync();  // No block still reads the tiles.
    rest.for_each_slot([&](u32 slot, u32 tile) {
      if (warp::uniform(job.resumes && tiles[slot].max < value_of(job.first))) return;
      const Fragment<Row::Octet> values = rest.tile_values(tile);
      if (!job.resumes) rest.prefetch(next_tile(tile));
      const Weigher weigher{job.measure.inv_temp, stored_max<Values::logits>(values)};
      const TileSummary summary = has_moments(job.sums)
                                      ? summarize(values, weigher, job.sums, staged().moments[slot])
                                      : summarize(values, weigher);
      __syncwarp();  // Every lane has read the old one.
      if (warp::lane() == 0) tiles[slot] = summary;
    });
    cluster::sync();
  }

  Scan scan_;
};

/// The Ranking of a StagedCut. For the first warp. Every branch of the cut leads to barriers, so
/// all that comes out of memory here goes through warp::uniform.
class Foreman {
 public:
  static constexpr bool kHoldsTopK = false;

  Foreman(Worker worker, bool has_gathered)
      : worker_(worker),
        summed_(Worker::s().request.first_sums),
        summed_inv_temp_(Worker::s().request.top_p_inv_temp),
        summed_from_(key_of(Worker::row_max(), 0)),
        has_gathered_(has_gathered) {
    if (has_gathered) take_short_list();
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
  void take_short_list() {
    const Gathered head = staged().gathered;
    is_short_ = head.is_short;
    if (is_short_)
      short_ = {Worker::scratch().head.short_list, head.size, Worker::row_max(),
                head.thresholds.gather};
  }

  __noinline__ Prefix find(Limit limit, Measure measure) {
    if (warp::uniform(!has_gathered_)) {
      post({Job::Kind::gather, limit, measure, row_mass_});
      has_gathered_ = true;
      take_short_list();
    }
    if (warp::uniform(is_short_)) {
      const Prefix found = short_.prefix(limit, measure);
      if (warp::uniform(found.end != End::unknown)) return found;
    }
    const bool has_list = has_ranked_ && staged().ranking.listed != 0;
    post(
        {has_list ? Job::Kind::rank_list : Job::Kind::rank, limit, measure, 0, 0, {}, has_ranked_});
    is_short_ = false;
    has_ranked_ = true;
    return staged().answer;
  }

  Worker worker_;
  ShortRanking<Measure> short_;
  TileSums summed_;  ///< What the tiles hold, with the next two.
  InverseTemperature summed_inv_temp_;
  Key summed_from_;
  u64 row_mass_ = 0;
  bool has_gathered_;
  bool has_ranked_ = false;
  bool is_short_ = false;
};

/// The Ranking of a StagedCut whose leading top-k is in the short list. That is the usual case, and
/// it needs no job, so it stays in the registers of the first warp.
struct TopKList {
  static constexpr bool kHoldsTopK = true;

  void weigh(const Measure& measure) { list.weigh_by(measure); }
  Prefix prefix(Limit limit, const Measure& /*measure*/) const { return list.prefix(limit); }
  u64 sum(u32 count, const Measure& measure) const { return list.sum(count, measure); }

  /// Only top-n-sigma may come before that top-k, and the scan has summed for it.
  static Totals totals(TileSums /*sums*/, InverseTemperature inv_temp, Key first) {
    return add_tiles(TileSums::spread, Worker::s().tiles, staged().moments,
                     {inv_temp, value_of(first)});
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
