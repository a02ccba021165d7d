// Counts and masses by bin, with the largest tokens in bin 0.
#pragma once

#include "device/cluster.cuh"
#include "sample/tally.cuh"

namespace srt {

struct Bin {
  u32 index;
  Tally before;
  Tally own;
};

/// Used in this order: clear, add, accumulate, then total and find. By the whole block, or with
/// kOfCluster by the whole cluster, whose bins are summed.
template <u32 kBins, bool kOfCluster>
class Histogram {
  static_assert(kBins % kThreads == 0);
  using Store = Bins<kOfCluster ? kBins + warp::kLanes : kBins>;

 public:
  explicit Histogram(Store& bins) : bins_(bins) {}

  void clear() {
#pragma unroll
    for (u32 first = 0; first < kBins; first += kThreads) store(first + threadIdx.x, {0, 0});
    __syncthreads();
  }

  void add(u32 bin, Tally tally) {
    const auto low = static_cast<u32>(tally.mass);
    atomicAdd(&bins_.count[bin], tally.count);
    const bool carry = atomicAdd(&bins_.mass_low[bin], low) + low < low;
    const u32 high = static_cast<u32>(tally.mass >> 32) + (carry ? 1 : 0);
    atomicAdd(&bins_.mass_high[bin], high);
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
    const Store& source = merged ? cluster::peer(bins_, first >> slice_bits()) : bins_;
    Tally own[kEach];
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) own[i] = load(source, first + i);
#pragma unroll
    for (u32 i = 1; i < kEach; ++i) own[i] = own[i] + own[i - 1];
    const Tally before = block::scan(own[kEach - 1]).before;
    if (merged) cluster::sync();  // Every block has read this one's slice.
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) store(first + i, before + own[i]);
    __syncthreads();
  }

  Tally total() const { return load(bins_, kBins - 1); }

  /// The bin of the token that reaches `limit`, which the total does.
  Bin find(Limit limit) const {
    const u32 bin =
        warp::search(0, kBins - 1, [&](u32 i) { return load(bins_, i).reaches(limit); });
    const Tally before = bin == 0 ? Tally{0, 0} : load(bins_, bin - 1);
    return {bin, before, load(bins_, bin) - before};
  }

 private:
  static constexpr u32 kEach = kBins / kThreads;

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
      others[i] = away == 0 ? Tally{0, 0}
                            : load(cluster::peer(bins_, away ^ cluster::rank()), bin_of(item));
    }
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) add(bin_of(i * kThreads + threadIdx.x), others[i]);
    cluster::sync();
  }

  static Tally load(const Store& bins, u32 bin) {
    return {bins.count[bin], static_cast<u64>(bins.mass_high[bin]) << 32 | bins.mass_low[bin]};
  }

  void store(u32 bin, Tally tally) {
    bins_.count[bin] = tally.count;
    bins_.mass_low[bin] = static_cast<u32>(tally.mass);
    bins_.mass_high[bin] = static_cast<u32>(tally.mass >> 32);
  }

  Store& bins_;
};

using ListHistogram = Histogram<kThreads, false>;
using RowHistogram = Histogram<kRowBins, true>;

/// Remembers which floor and temperature the first level of a histogram was built for.
class BuiltFor {
 public:
  /// True if it was built for something else; it is then taken to be rebuilt.
  bool change_to(float floor, Rate rate) {
    const bool same = valid_ && floor == floor_ && rate == rate_;
    valid_ = true;
    floor_ = floor;
    rate_ = rate;
    return !same;
  }

  void forget() { valid_ = false; }

 private:
  bool valid_ = false;
  float floor_ = 0;
  Rate rate_{};
};

/// The answer for a limit that the tokens from `floor` up do not reach.
inline Prefix unreached(Tally total, Limit limit, float floor) {
  return {limit.floor >= floor ? End::floor : End::unknown, total.count, total.mass, 0};
}

/// The answer for a limit, given the answer for what remained of it after `before`.
inline Prefix after(Tally before, Prefix rest) {
  return {rest.end, before.count + rest.count, before.mass + rest.mass, rest.last};
}

}  // namespace srt
