// Ranks the first 128 candidates by sorting them. One warp then answers with no block barrier.
#pragma once

#include "sampler/gather.cuh"
#include "sampler/ranking.cuh"

namespace srt::sampler {

/// Lives in shared memory.
struct ShortList {
  /// Whether it suits `size` candidates, when no question goes beyond `widest`.
  static bool suits(u32 size, Limit widest) {
    return size <= (widest.count <= kShortList ? kMostSorted : kShortList);
  }

  /// For the whole block, after the candidates' first gather.
  void sort(const Candidates& candidates, u32 size) {
    all_pairs::rank<kMostSorted, all_pairs::Padding::zeros>(
        candidates.keys(), size, [&](Key key, u32 rank) { sorted[rank] = key; });
    __syncthreads();
  }

  /// Whether a ranking of it has all that `top_k` keeps, with its ties. It was gathered from
  /// `threshold` up.
  bool holds(Limit top_k, u32 size, float threshold) const {
    if (size <= kShortList) return size >= top_k.count || threshold <= top_k.threshold;
    return ordinal_of(sorted[top_k.count - 1]) > ordinal_of(sorted[kShortList]);
  }

  Key sorted[kMostSorted];
  u64 running_mass[kShortList];
};

template <class By>
class ShortRanking {
 public:
  ShortRanking() = default;

  /// For one warp, once the list is sorted. The keys were every token from `threshold` up.
  ShortRanking(ShortList& storage, u32 size, float row_max, float threshold)
      : storage_(&storage), row_max_(row_max), threshold_(threshold) {
    if (size > kShortList)
      threshold_ = value_of_ordinal(ordinal_of(storage.sorted[kShortList]) + 1);
#pragma unroll
    for (u32 i = 0; i < kEach; ++i)
      values_[i] = rank(i) < size ? value_of(storage.sorted[rank(i)]) : -infinity();
  }

  Prefix prefix(Limit limit, By by) {
    weigh_by(by);
    return prefix(limit);
  }

  void weigh_by(By by) {
    if (weighed_.change_to(threshold_, by)) weigh(weigher_of(by, row_max_));
  }

  /// With the masses that it last weighed.
  Prefix prefix(Limit limit) const {
    u32 taken = 0;
#pragma unroll
    for (u32 i = 0; i < kEach; ++i)
      taken += values_[i] >= limit.threshold && !Tally{rank(i), before_[i]}.reaches(limit) ? 1 : 0;
    const u32 count = warp::sum(taken);  // At least one: no threshold is above the first key.
    const Tally tally{count, storage_->running_mass[count - 1]};
    if (!tally.reaches(limit)) return unreached(tally, limit, threshold_);
    return {End::reached, count, tally.mass, storage_->sorted[count - 1]};
  }

  /// The first token whose running mass, at the last prefix's temperature, reaches `point`.
  u32 token_at(u64 point) const {
    u32 taken = 0;
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) taken += before_[i] < point ? 1 : 0;
    return index_of(storage_->sorted[warp::sum(taken) - 1]);
  }

  /// Of the first `count` tokens. It leaves the masses as they are.
  u64 sum(u32 count, By by) const {
    u64 own = 0;
#pragma unroll
    for (u32 i = 0; i < kEach; ++i)
      own += rank(i) < count ? weigher_of(by, row_max_).weight(values_[i]) : 0;
    return warp::sum(own);
  }

 private:
  static constexpr u32 kEach = kShortList / warp::kLanes;

  static u32 rank(u32 i) { return warp::lane() * kEach + i; }

  template <class AnyWeigher>
  void weigh(AnyWeigher weigher) {
    u64 running[kEach];
    u64 own = 0;
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) running[i] = own += weigher.weight(values_[i]);
    const u64 earlier = warp::inclusive_sum(own) - own;
    __syncwarp();  // Every lane has read the previous masses.
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) {
      before_[i] = i == 0 ? earlier : earlier + running[i - 1];
      storage_->running_mass[rank(i)] = earlier + running[i];
    }
    __syncwarp();
  }

  ShortList* storage_;
  float row_max_;
  float threshold_;
  float values_[kEach];
  u64 before_[kEach];
  BuiltFor<By> weighed_;
};

}  // namespace srt::sampler
