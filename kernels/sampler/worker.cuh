// The jobs of a whole cluster, while the first warp of each block cuts a row by its stages.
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
    if (warp::uniform(staged().job.kind == Job::Kind::rank_list)) {
      rank_list();
    } else {
      do_job(*this);
    }
  }

  /// One that has not been asked yet, of the candidates and then the row.
  static LongRanking<Measure> new_ranking() {
    const Gathered head = staged().gathered;
    // The maxima of the tiles may leave out what XTC has dropped, which a ranking still counts.
    const bool has_maxima = !(Config::kXtc && staged().stages.has(Stage::xtc));
    return long_ranking<Measure>(s(), scratch(), row(), {head.thresholds.gather, row_max()},
                                 head.thresholds.safe,
                                 head.size <= kShortList ? kAnyCount : head.size,
                                 has_maxima ? s().summed_tiles() : nullptr, true);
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
    if (kind == Job::Kind::rank) rank(job);
    if (kSumsTilesAgain && kind == Job::Kind::sum_tiles) sum_tiles(job);
    __syncthreads();
  }

  /// Asks the list of candidates alone, which takes far fewer registers than `rank`.
  __noinline__ static void rank_list() {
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
  }

  /// For the first question, since later ones seldom look further.
  Thresholds first_thresholds(const Job& job) const {
    Scan scan = scan_;
    scan.max = row_max();
    Thresholds thresholds = scratch().head.threshold.find(
        job.limit, scan, s().classes, {job.measure.inv_temp, row_max()}, job.row_mass, 0);
    if (const u32 least = warp::uniform(staged().stages.min_keep);
        Config::kMinKeep && least > 1 && least <= kClasses && job.limit.count > kSmallTopK) {
      const float floor = fmaxf(s().classes.reached_by(least), -kLargestFloat);
      thresholds.safe = fminf(thresholds.safe, floor);
      thresholds.gather = fminf(thresholds.gather, floor);
    }
    return thresholds;
  }

  void gather(const Job& job) const {
    StagedStorage& own = staged();
    const bool again = warp::uniform(job.resumes);
    Thresholds thresholds{};
    if (again) {
      thresholds = {fminf(own.gathered.thresholds.safe, job.limit.threshold), job.limit.threshold};
      s().candidates.discard_head(scratch().groups);
    } else {
      thresholds = first_thresholds(job);
    }
    const u32 size = warp::uniform(gather_head(s(), scratch(), row(), thresholds, [] {}, !again));
    const bool is_short = warp::uniform(ShortList::suits(size, job.limit));
    if (is_short) scratch().head.short_list.sort(s().candidates, size);
    if (threadIdx.x == 0) own.gathered = {size, thresholds, is_short};
  }

  static void rank(const Job& job) {
    StagedStorage& own = staged();
    LongRanking<Measure> resumed = new_ranking();
    resumed.recall(own.ranking);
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

}  // namespace srt::sampler
