// A floor under the tokens that a cut can keep, so that few need to be ranked.
//
// The n-th largest class maximum has at least n tokens at or above it. Only speed rests on a bound:
// a ranking reports a prefix that runs past it, and the row is then ranked from lower down.
#pragma once

#include "sample/scan.cuh"

namespace srt {

struct Bound {
  float expected;  ///< The cut does not go below this.
  float hoped;     ///< Where to gather from: higher, if the cut may keep more than a list holds.
  bool hopeless = false;  ///< It almost surely keeps more, so gathering would be wasted.
};

namespace detail {

/// Below this, all tokens together weigh less than what top-p leaves out.
inline float floor_by_mass(Weigher weigher, u64 row_mass, u64 kept_mass) {
  // The margins cover the difference between the row's mass by tiles and by tokens.
  const float spare =
      static_cast<float>(row_mass - kept_mass) - static_cast<float>(row_mass) * 0x1p-16F;
  if (spare <= 0) return -kLargestFloat;
  const float exponent = __log2f(spare * (0.99F / kVocab / kFullWeight));
  return at_depth(kDepthError - __fdividef(exponent, weigher.rate.scale * weigher.rate.shrink),
                  weigher.top);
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

/// A generous guess at the most that a full list of candidates weighs.
inline float most_listed_mass(Weigher weigher, float lowest) {
  const auto ratio = [&](float x) { return rough_ratio(weigher, x); };
  const uint4 four = own_class_tops();
  const float own = ratio(value_of_ordinal(four.x)) + ratio(value_of_ordinal(four.y)) +
                    ratio(value_of_ordinal(four.z)) + ratio(value_of_ordinal(four.w));
  const auto classes = static_cast<float>(warp::sum(__float2uint_rz(own * 0x1p16F))) * 0x1p-16F;
  return (8 * classes + kCandidates / 2 * ratio(lowest)) * kFullWeight;
}

/// A little under the fine class maximum at which they reach `limit`, from a histogram of those
/// above `low`. Needs `class_bins` cleared and `bound` set to all ones.
inline float floor_by_fine_classes(const Scan& scan, Weigher weigher, float low, Limit limit) {
  constexpr u32 kCoarseShift = 20;  // A block's classes then weigh less than 2^32.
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
#pragma unroll
  for (u32 i = 0; i < kMaxBlocksPerRow; ++i) {
    // Each block starts with another, or all would queue at one.
    const ClassBin bin = threadIdx.x < kClassBins && i < cluster::size()
                             ? cluster::peer(shared().class_bins[threadIdx.x], i ^ cluster::rank())
                             : ClassBin{0, 0};
    own = own + Tally{bin.count, u64{bin.coarse_mass} << kCoarseShift};
  }
  const Tally before = block::scan(own).before;
  if (!before.reaches(limit) && (before + own).reaches(limit)) shared().bound = threadIdx.x;
  __syncthreads();
  return shared().bound < kClassBins ? at_depth((shared().bound + 1.01F) * width, scan.top)
                                   : -kLargestFloat;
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
  if (!counted && limit.mass != kAnyMass &&
      detail::most_listed_mass({rate, scan.top}, lowest) < static_cast<float>(limit.mass)) {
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
