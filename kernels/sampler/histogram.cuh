// Counts and masses by bin, with the largest tokens in bin 0.
#pragma once

#include "sampler/tally.cuh"

namespace srt::sampler {

struct Bin {
  u32 index;
  Tally before;
  Tally own;
};

/// Lives in shared memory. It is used in this order: clear, add, accumulate, then total and find.
/// That is by the whole block, or with kOfCluster by the whole cluster, whose bins are summed.
template <u32 kBins, bool kOfCluster>
class alignas(16) Histogram {
  static_assert(kBins % kThreads == 0);

 public:
  void clear() {
    __syncthreads();  // No thread still reads what this memory held.
#pragma unroll
    for (u32 first = 0; first < kBins; first += kThreads) store(first + threadIdx.x, {0, 0});
    __syncthreads();
  }

  void add(u32 bin, Tally tally) {
    const auto low = static_cast<u32>(tally.mass);
    atomicAdd(&counts_[bin], tally.count);
    const bool carry = atomicAdd(&low_masses_[bin], low) + low < low;
    const u32 high = static_cast<u32>(tally.mass >> 32) + (carry ? 1 : 0);
    atomicAdd(&high_masses_[bin], high);
  }

  /// Adding to this bin changes no result, and costs less than a branch.
  static u32 discarded() {
    static_assert(kOfCluster);
    return kBins + warp::lane();
  }

  /// Turns the bins into running sums.
  void accumulate() {
    const u32 first = threadIdx.x * kEach;
    const bool merged = kOfCluster && cluster::size() > 1;
    if (merged) {
      sum_own_slice();
    } else {
      __syncthreads();
    }
    const Histogram& source = merged ? cluster::peer(*this, first >> slice_bits()) : *this;
    Tally own[kEach];
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) own[i] = source.load(first + i);
#pragma unroll
    for (u32 i = 1; i < kEach; ++i) own[i] = own[i] + own[i - 1];
    const Tally before = sums_.scan(own[kEach - 1]).before;
    if (merged) cluster::sync();  // Every block has read this one's slice.
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) store(first + i, before + own[i]);
    __syncthreads();
  }

  Tally total() const { return load(kBins - 1); }

  /// The bin of the token that reaches `limit`, which the total does.
  Bin find(Limit limit) const {
    const u32 bin = warp::search(0, kBins - 1, [&](u32 i) { return load(i).reaches(limit); });
    const Tally before = bin == 0 ? Tally{0, 0} : load(bin - 1);
    return {bin, before, load(bin) - before};
  }

 private:
  static constexpr u32 kEach = kBins / kThreads;
  static constexpr u32 kStored = kOfCluster ? kBins + warp::kLanes : kBins;

  static u32 slice_bits() { return __ffs(kBins) - __ffs(cluster::size()); }

  /// Each block adds the others' bins to its own, in one slice.
  void sum_own_slice() {
    const auto bin_of = [](u32 item) {
      return cluster::rank() << slice_bits() | (item & ((1U << slice_bits()) - 1));
    };
    cluster::sync();
    Tally others[kEach];
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) {
      const u32 item = i * kThreads + threadIdx.x;
      const u32 away = item >> slice_bits();
      others[i] =
          away == 0 ? Tally{0, 0} : cluster::peer(*this, away ^ cluster::rank()).load(bin_of(item));
    }
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) add(bin_of(i * kThreads + threadIdx.x), others[i]);
    cluster::sync();
  }

  Tally load(u32 bin) const {
    return {counts_[bin], static_cast<u64>(high_masses_[bin]) << 32 | low_masses_[bin]};
  }

  void store(u32 bin, Tally tally) {
    counts_[bin] = tally.count;
    low_masses_[bin] = static_cast<u32>(tally.mass);
    high_masses_[bin] = static_cast<u32>(tally.mass >> 32);
  }

  // Masses are split in halves because shared memory has no fast 64-bit atomic add.
  u32 counts_[kStored];
  u32 low_masses_[kStored];
  u32 high_masses_[kStored];
  BlockSums sums_;
};

}  // namespace srt::sampler
