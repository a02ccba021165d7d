// Ranks up to 128 candidates by sorting them. One warp then answers with no block barrier.
#pragma once

#include "sample/histogram.cuh"

namespace srt {

class ShortRanking {
 public:
  /// For the whole block, after a barrier that published the candidates. Zeros follow them.
  static void sort(u32 size) {
    const Key* keys = shared().candidates;
    const u32 entry = threadIdx.x / 4;
    if (warp::index() * (warp::kLanes / 4) < size) {
      const Key mine = keys[entry];
      u32 above = 0;
#pragma unroll 1
      for (u32 base = 0; base < size; base += 32) {
#pragma unroll
        for (u32 i = 0; i < 32; i += 8) {
          const ulonglong2 two =
              *reinterpret_cast<const ulonglong2*>(keys + base + i + threadIdx.x % 4 * 2);
          above += block::is_above(two.x, mine) + block::is_above(two.y, mine);
        }
      }
      const u32 rank = block::sum_of_four(above);
      if (entry < size && threadIdx.x % 4 == 0) shared().sorted.keys[rank] = mine;
    }
    __syncthreads();
  }

  /// For one warp, after `sort`. The keys were every token from `floor` up.
  ShortRanking(u32 size, float top, float floor) : top_(top), floor_(floor) {
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) {
      values_[i] = rank(i) < size ? value_of(shared().sorted.keys[rank(i)]) : -infinity();
    }
  }

  Prefix prefix(Limit limit, Rate rate) {
    if (weighed_.change_to(floor_, rate)) weigh({rate, top_});
    u32 taken = 0;
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) {
      taken += values_[i] >= limit.floor && !Tally{rank(i), before_[i]}.reaches(limit) ? 1 : 0;
    }
    const u32 count = warp::sum(taken);  // At least one: no floor is above the first entry.
    const Tally tally{count, shared().sorted.running_mass[count - 1]};
    if (!tally.reaches(limit)) return unreached(tally, limit, floor_);
    return {End::reached, count, tally.mass, shared().sorted.keys[count - 1]};
  }

  /// The first token whose running mass, at the last prefix's rate, reaches `point`.
  u32 token_at(u64 point) const {
    u32 taken = 0;
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) taken += before_[i] < point ? 1 : 0;
    return index_of(shared().sorted.keys[warp::sum(taken) - 1]);
  }

 private:
  static constexpr u32 kEach = kShortList / warp::kLanes;

  static u32 rank(u32 i) { return warp::lane() * kEach + i; }

  void weigh(Weigher weigher) {
    u64 running[kEach];
    u64 own = 0;
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) running[i] = own += weigher.weight(values_[i]);
    const u64 earlier = warp::inclusive_sum(own) - own;
    __syncwarp();  // Every lane has read the previous masses.
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) {
      before_[i] = i == 0 ? earlier : earlier + running[i - 1];
      shared().sorted.running_mass[rank(i)] = earlier + running[i];
    }
    __syncwarp();
  }

  float top_;
  float floor_;
  float values_[kEach];
  u64 before_[kEach];
  BuiltFor weighed_;
};

}  // namespace srt
