// Counts and masses by bin, with the largest tokens in bin 0.
#pragma once

#include "device/cluster.cuh"
#include "sample/tally.cuh"

namespace srt {

struct Bin {
  u32 index;
  u32 count;
  Tally before;
};

/// Used in this order, by the whole block: clear, add, perhaps merge, accumulate, then total and
/// find.
template <u32 kBins>
class Histogram {
  static_assert(kBins % kThreads == 0);

 public:
  explicit Histogram(Bins<kBins>& bins) : bins_(bins) {}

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

  /// Adds up the bins of all the cluster's blocks. Each sums one slice, and then copies the others.
  void merge() {
    if (cluster::size() == 1) return;
    const u32 slice_bits = __ffs(kBins) - __ffs(cluster::size());
    cluster::sync();
#pragma unroll 1
    for (u32 i = threadIdx.x; i >> slice_bits == 0; i += kThreads) {
      const u32 bin = (cluster::rank() << slice_bits) + i;
      Tally sum{0, 0};
#pragma unroll 2
      for (u32 from = 0; from < cluster::size(); ++from)
        sum = sum + load(cluster::peer(bins_, from), bin);
      store(bin, sum);
    }
    cluster::sync();
#pragma unroll 2
    for (u32 bin = threadIdx.x; bin < kBins; bin += kThreads) {
      const u32 owner = bin >> slice_bits;
      if (owner != cluster::rank()) store(bin, load(cluster::peer(bins_, owner), bin));
    }
    cluster::sync();  // Every block has copied this one's slice before it is overwritten.
  }

  /// Turns the bins into running sums.
  void accumulate() {
    constexpr u32 kEach = kBins / kThreads;
    const u32 first = threadIdx.x * kEach;
    __syncthreads();
    Tally own[kEach];
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) own[i] = load(bins_, first + i);
#pragma unroll
    for (u32 i = 1; i < kEach; ++i) own[i] = own[i] + own[i - 1];
    const Tally before = block::scan(own[kEach - 1]).before;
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
    return {bin, bins_.count[bin] - before.count, before};
  }

 private:
  static Tally load(const Bins<kBins>& bins, u32 bin) {
    return {bins.count[bin], static_cast<u64>(bins.mass_high[bin]) << 32 | bins.mass_low[bin]};
  }

  void store(u32 bin, Tally tally) {
    bins_.count[bin] = tally.count;
    bins_.mass_low[bin] = static_cast<u32>(tally.mass);
    bins_.mass_high[bin] = static_cast<u32>(tally.mass >> 32);
  }

  Bins<kBins>& bins_;
};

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
