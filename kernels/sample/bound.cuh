// A floor under the tokens that a cut can keep, so that few need to be ranked.
//
// The n-th largest class maximum has at least n tokens at or above it. Only speed rests on a bound:
// a ranking reports a prefix that runs past it, and the row is then ranked from lower down.
#pragma once

#include "sample/scan.cuh"

namespace srt {

struct Bound {
  float expected;  ///< The cut is very unlikely to go below this.
  float hoped;     ///< Where to gather from: higher, if the cut may keep more than a list holds.
  bool hopeless = false;  ///< It almost surely keeps more, so gathering would be wasted.
};

namespace detail {

/// At most the value that has this ratio to the top.
inline float at_ratio(Weigher weigher, float ratio) {
  return at_depth(
      kDepthError - __fdividef(__log2f(ratio), weigher.rate.scale * weigher.rate.shrink),
      weigher.top);
}

/// Below this, all tokens together weigh less than what top-p leaves out.
inline float floor_by_mass(Weigher weigher, u64 row_mass, u64 kept_mass) {
  // The margins cover the difference between the row's mass by tiles and by tokens.
  const float spare =
      static_cast<float>(row_mass - kept_mass) - static_cast<float>(row_mass) * 0x1p-16F;
  if (spare <= 0) return -kLargestFloat;
  return at_ratio(weigher, spare * (0.99F / kVocab / kFullWeight));
}

/// The k-th largest class maximum. Needs `bound` set to all ones.
inline float floor_by_classes(u32 k) {
  const u32 mine = shared().class_top[threadIdx.x / 4];
  u32 above = 0;
#pragma unroll
  for (u32 i = 0; i < kClasses / 4; i += 4) {
    const uint4 four = reinterpret_cast<const uint4*>(shared().class_top)[i + threadIdx.x % 4];
    above += block::is_above(four.x, mine) + block::is_above(four.y, mine) +
             block::is_above(four.z, mine) + block::is_above(four.w, mine);
  }
  const bool among_first = block::sum_of_four(above) < k;
  const u32 lowest = warp::min(among_first ? mine : ~0U);
  if (warp::lane() == 0) atomicMin(&shared().bound, lowest);
  __syncthreads();
  return value_of_ordinal(shared().bound);
}

/// The smallest class maximum.
inline float lowest_class() {
  const uint4 four = own_class_tops();
  return value_of_ordinal(warp::min(min(min(four.x, four.y), min(four.z, four.w))));
}

inline float rough_ratio(Weigher weigher, float x) {
  const float depth = kProbs ? -__logf(fmaxf(x, 0) / weigher.top) : weigher.top - x;
  return ptx::exp2_approximate(-depth * weigher.rate.shrink * weigher.rate.scale);
}

/// The rough ratios of the class maxima, in fixed point. Every warp holds them all.
class ClassRatios {
 public:
  explicit ClassRatios(Weigher weigher) : weigher_(weigher) {
    const uint4 four = own_class_tops();
    const u32 tops[] = {four.x, four.y, four.z, four.w};
#pragma unroll
    for (u32 i = 0; i < 4; ++i)
      own_[i] =
          __float2uint_rz(rough_ratio(weigher, value_of_ordinal(tops[i])) * (0.9999F * kUnit));
    total_ = sum_from(0);
  }

  /// A generous guess at the most that a full list of candidates weighs.
  float most_listed_mass(float lowest) const {
    return (total_ * (8.0F / kUnit) + kCandidates / 2 * rough_ratio(weigher_, lowest)) *
           kFullWeight;
  }

  /// A floor from which a few of the maxima reach `mass`, or -inf.
  float floor_for(u64 mass) const {
    if (mass / kStep >= total_) return -infinity();
    const u32 spare = total_ - static_cast<u32>(mass / kStep) - 1;
    const auto suffices = [&](u32 least) { return total_ - sum_from(least) <= spare; };
    const u32 least = suffices(spare / 4)    ? spare / 4
                      : suffices(spare / 16) ? spare / 16
                                             : spare / 64;
    u32 count = 0;
#pragma unroll
    for (const u32 ratio : own_) count += ratio >= least ? 1 : 0;
    if (!suffices(least) || warp::sum(count) > kSmallTopK) return -infinity();
    return at_ratio(weigher_, least * (0.99F / kUnit));
  }

 private:
  static constexpr u32 kUnit = 1U << 24;
  static constexpr u64 kStep = static_cast<u64>(kFullWeight) / kUnit;

  u32 sum_from(u32 least) const {
    u32 sum = 0;
#pragma unroll
    for (const u32 ratio : own_) sum += ratio >= least ? ratio : 0;
    return warp::sum(sum);
  }

  Weigher weigher_;
  u32 own_[4];
  u32 total_;
};

/// A little under the fine class maximum at which they reach `limit`, from a histogram of those
/// above `low`. It also sets `higher_floor`. Needs `class_bins` cleared and `bound` set to all
/// ones.
inline float floor_by_fine_classes(const Scan& scan, Weigher weigher, float low, Limit limit) {
  constexpr u32 kCoarseShift = 23;  // A cluster's classes then weigh less than 2^32.
  const float width = depth_of(low, scan.top) * (1.0F / kClassBins);
  const float scale = __fdividef(1, width);
#pragma unroll
  for (const float top : scan.fine_class_top) {
    const u32 bin = __float2uint_rz(depth_of(top, scan.top) * scale);
    if (top < low || bin >= kClassBins) continue;
    atomicAdd(&shared().class_bins[bin].count, 1U);
    if (limit.mass == kAnyMass) continue;
    atomicAdd(&shared().class_bins[bin].coarse_mass,
              __float2uint_rz(rough_ratio(weigher, top) *
                              (0.9999F * kFullWeight / (1U << kCoarseShift))));
  }
  cluster::sync();
  Tally own{0, 0};
  if (threadIdx.x < kClassBins) {
    const ClassBin& bin = shared().class_bins[threadIdx.x];
    ClassBin bins[kMaxBlocksPerRow];
    // Each block starts with another, or all would queue at one. With few, some are read twice.
#pragma unroll
    for (u32 i = 0; i < kMaxBlocksPerRow; ++i)
      bins[i] = cluster::peer(bin, (i ^ cluster::rank()) & (cluster::size() - 1));
    ClassBin sum{0, 0};
#pragma unroll
    for (u32 i = 0; i < kMaxBlocksPerRow; ++i) {
      if (i < cluster::size())
        sum = {sum.count + bins[i].count, sum.coarse_mass + bins[i].coarse_mass};
    }
    own = {sum.count, u64{sum.coarse_mass} << kCoarseShift};
  }
  const Tally before = block::scan(own).before;
  if (!before.reaches(limit) && (before + own).reaches(limit)) shared().bound = threadIdx.x;
  const auto under = [&](u32 bin) { return at_depth((bin + 1.01F) * width, scan.top); };
  if constexpr (kGathersAgain) {
    // After an overflow a class is known to hold over kCandidates / count tokens on average, so
    // this many should still hold `count`, with a quarter to spare.
    const u32 fewer = limit.count * limit.count / (kCandidates * 4 / 5);
    if (before.count < fewer && before.count + own.count >= fewer)
      shared().higher_floor = under(threadIdx.x);
  }
  __syncthreads();
  return shared().bound < kClassBins ? under(shared().bound) : -kLargestFloat;
}

}  // namespace detail

/// Bounds the prefix for `limit`. `row_mass` is read only if the limit has a mass.
inline Bound bound_for(Limit limit, const Scan& scan, Rate rate, u64 row_mass) {
  // Half of the fine classes of one block leave about 1400 candidates on a shuffled row.
  constexpr u32 kHopedCount = kThreads * TileShare::kPieces / 2;
  constexpr u32 kLargestCount = kHopedCount * 3 / 2;
  const auto raised = [&](float floor, float to) { return fminf(fmaxf(floor, to), scan.top); };

  float floor = limit.floor;
  if (limit.mass != kAnyMass) {
    floor = raised(floor, detail::floor_by_mass({rate, scan.top}, row_mass, limit.mass));
  }
  if (Config::kTopK > 0 && limit.count <= kSmallTopK) {
    floor = raised(floor, detail::floor_by_classes(limit.count));
    return {floor, floor};
  }
  // A floor that some class misses leaves few tokens: about 700 reach all 128 classes. A mass
  // is still worth bounding, since the fine classes often leave a short list.
  const float lowest = detail::lowest_class();
  if (lowest < floor && limit.count >= kHopedCount / 2 && limit.mass == kAnyMass)
    return {floor, floor};

  const bool counted = limit.count <= kLargestCount;
  if (limit.mass != kAnyMass) {
    const detail::ClassRatios ratios({rate, scan.top});
    if (const float enough = ratios.floor_for(limit.mass); enough > -infinity())
      return {floor, raised(floor, enough)};
    if (!counted && ratios.most_listed_mass(lowest) < static_cast<float>(limit.mass))
      return {floor, floor, true};
  }
  const float low = fmaxf(floor, at_depth(2 * depth_of(lowest, scan.top), scan.top));
  const float found = raised(
      floor, detail::floor_by_fine_classes(scan, {rate, scan.top}, low,
                                           {counted ? limit.count : kHopedCount, limit.mass}));
  if (counted) return {found, found};
  return {floor, found, limit.mass == kAnyMass && found > floor};
}

}  // namespace srt
