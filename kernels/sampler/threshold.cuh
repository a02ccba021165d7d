// A threshold under the tokens that a cut can keep, so that few need to be ranked.
//
// The n-th largest class maximum has at least n tokens at or above it. Only speed rests on a
// threshold: a ranking reports a prefix that runs past it, and the row is then ranked from lower.
#pragma once

#include "sampler/gather.cuh"
#include "sampler/scan.cuh"

namespace srt::sampler {

/// Where neighbours have like values, a class holds several candidates. That overflows the list
/// only at a large k, so only its kernels have the code to try a higher threshold.
constexpr bool kGathersAgain = kShape.top_k > kSmallTopK;

struct Thresholds {
  float safe;    ///< The cut is very unlikely to go below this.
  float gather;  ///< Where to gather from: higher, if the cut may keep more than a list holds.
  bool overflows = false;  ///< It almost surely keeps more, so gathering would be wasted.
};

namespace detail {

/// At most the value that has this ratio to the maximum.
inline float at_ratio(Weigher weigher, float ratio) {
  const InverseTemperature inv_temp = weigher.inv_temp;
  return at_depth(kDepthError - __fdividef(__log2f(ratio), inv_temp.scale * inv_temp.shrink),
                  weigher.max);
}

/// Below this, all tokens together weigh less than what top-p leaves out.
inline float threshold_by_mass(Weigher weigher, u64 row_mass, u64 kept_mass) {
  // The margins cover the difference between the row's mass by tiles and by tokens.
  const float spare =
      static_cast<float>(row_mass - kept_mass) - static_cast<float>(row_mass) * 0x1p-16F;
  if (spare <= 0) return -kLargestFloat;
  return at_ratio(weigher, spare * (0.99F / kVocab / kFullWeight));
}

inline float rough_ratio(Weigher weigher, float x) {
  const float depth = kProbs ? -__logf(fmaxf(x, 0) / weigher.max) : weigher.max - x;
  return ptx::exp2_approximate(-depth * weigher.inv_temp.shrink * weigher.inv_temp.scale);
}

/// The rough ratios of the class maxima, in fixed point. Every warp holds them all.
class ClassRatios {
 public:
  ClassRatios(const ClassMaxima& classes, Weigher weigher) : weigher_(weigher) {
    const uint4 four = classes.four_ordinals();
    const u32 ordinals[] = {four.x, four.y, four.z, four.w};
#pragma unroll
    for (u32 i = 0; i < 4; ++i)
      own_[i] =
          __float2uint_rz(rough_ratio(weigher, value_of_ordinal(ordinals[i])) * (0.9999F * kUnit));
    total_ = sum_from(0);
  }

  /// A generous guess at the most that a full list of candidates weighs.
  float most_listed_mass(float smallest) const {
    return (total_ * (8.0F / kUnit) + kCandidates / 2 * rough_ratio(weigher_, smallest)) *
           kFullWeight;
  }

  /// A threshold from which a few of the maxima reach `mass`, or -inf.
  float threshold_for(u64 mass) const {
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

}  // namespace detail

/// A guess at a threshold for a limit that `head`, the tokens from `low` up, falls short of. It is
/// -inf if much is missing. The margins suit tails that fall as a power of the rank, from 1 to 2.
inline float threshold_after(Weigher weigher, Limit limit, Prefix head, float low) {
  const float ratio = detail::rough_ratio(weigher, low);
  const float missing =  // In units of what the head would weigh if all of it were at `low`.
      __fdividef(static_cast<float>(limit.mass - head.mass), ratio * kFullWeight * head.count);
  return missing <= 1
             ? detail::at_ratio(weigher, ratio * ptx::exp2_approximate(-0.6F - 3.6F * missing))
             : -infinity();
}

/// For the same arguments: a threshold that is likely to leave no more tokens than the list holds,
/// and to reach the limit. It is -inf if there is none. A model's logits fall at least as fast as
/// the logarithm of their rank.
inline float threshold_within_list(Weigher weigher, Limit limit, Prefix head, float low) {
  if (head.count == 0) return -infinity();
  const float least = low - __logf(__fdividef(kCandidates, head.count));
  if (limit.threshold >= least) return limit.threshold;
  const float guess = threshold_after(weigher, limit, head, low);
  return guess >= least && guess < low ? guess : -infinity();
}

/// Lives in shared memory. The other blocks may read it until the cluster's next barrier.
class ThresholdSearch {
 public:
  void clear() {
    if (threadIdx.x < kBins) bins_[threadIdx.x] = {0, 0};
    if (!clears_words()) return;
    found_ = ~0U;
    if constexpr (kGathersAgain) higher_ = -infinity();
    if constexpr (Config::kKept) leading_ = -infinity();
  }

  /// Finds thresholds under the prefix for `limit`. `row_mass` is read only if the limit has a
  /// mass. `leading` is for the function of that name. For the whole cluster, once after each
  /// `clear`.
  Thresholds find(Limit limit, const Scan& scan, const ClassMaxima& classes, Weigher weigher,
                  u64 row_mass, u32 leading) {
    // Half of the fine classes of one block leave about 1400 candidates on a shuffled row.
    constexpr u32 kUsualCount = kThreads * kTileOctets / 2;
    constexpr u32 kLargestCount = kUsualCount * 3 / 2;
    const auto raised = [&](float from, float to) { return fminf(fmaxf(from, to), scan.max); };

    float safe = limit.threshold;
    if (limit.mass != kAnyMass)
      safe = raised(safe, detail::threshold_by_mass(weigher, row_mass, limit.mass));
    if (kShape.top_k > 0 && limit.count <= kSmallTopK) {
      safe = raised(safe, by_classes(classes, limit.count));
      return {safe, safe};
    }
    // A threshold that some class misses leaves few tokens: about 700 reach all 128 classes. A mass
    // is still worth a search, since the fine classes often leave a short list.
    const float smallest = classes.smallest();
    if (smallest < safe && limit.count >= kUsualCount / 2 && limit.mass == kAnyMass)
      return {safe, safe};

    const bool counted = limit.count <= kLargestCount;
    if (limit.mass != kAnyMass) {
      const detail::ClassRatios ratios(classes, weigher);
      if (const float enough = ratios.threshold_for(limit.mass); enough > -infinity())
        return {safe, raised(safe, enough)};
      if (!counted && ratios.most_listed_mass(smallest) < static_cast<float>(limit.mass))
        return {safe, safe, true};
    }
    const float low = fmaxf(safe, at_depth(2 * depth_of(smallest, scan.max), scan.max));
    const float found =
        raised(safe, by_fine_classes(scan, weigher, low,
                                     {counted ? limit.count : kUsualCount, limit.mass}, leading));
    if (counted) return {found, found};
    return {safe, found, limit.mass == kAnyMass && found > safe};
  }

  /// With kGathersAgain: a threshold to try if the list overflows, or -inf.
  float higher() const { return higher_; }

  /// With a kept set: a threshold that a few more than `leading` tokens reach, or -inf.
  float leading() const { return leading_; }

 private:
  /// Every block of a cluster sums the histogram of fine classes, so its size costs time.
  static constexpr u32 kBins = 256;

  struct alignas(8) Bin {
    u32 count;
    u32 coarse_mass;
  };

  /// The k-th largest class maximum.
  float by_classes(const ClassMaxima& classes, u32 k) {
    u32 own = ~0U;
    all_pairs::rank<kClasses, all_pairs::Padding::zeros>(classes.ordinals(), kClasses,
                                                         [&](u32 ordinal, u32 rank) {
                                                           if (rank < k) own = ordinal;
                                                         });
    own = warp::min(own);
    if (warp::lane() == 0) atomicMin(&found_, own);
    __syncthreads();
    return value_of_ordinal(found_);
  }

  /// A little under the fine class maximum at which they reach `limit`, from a histogram of those
  /// above `low`.
  float by_fine_classes(const Scan& scan, Weigher weigher, float low, Limit limit, u32 leading) {
    constexpr u32 kCoarseShift = 23;  // A cluster's classes then weigh less than 2^32.
    static_assert(kMaxBlocksPerRow * kThreads * kTileOctets <= 1U << (32 + kCoarseShift - 40));
    const float width = depth_of(low, scan.max) * (1.0F / kBins);
    const float scale = __fdividef(1, width);
#pragma unroll
    for (const float x : scan.fine_class_max) {
      const u32 bin = __float2uint_rz(depth_of(x, scan.max) * scale);
      if (x < low || bin >= kBins) continue;
      atomicAdd(&bins_[bin].count, 1U);
      if (limit.mass == kAnyMass) continue;
      atomicAdd(&bins_[bin].coarse_mass,
                __float2uint_rz(detail::rough_ratio(weigher, x) *
                                (0.9999F * kFullWeight / (1U << kCoarseShift))));
    }
    cluster::sync();
    Tally own{0, 0};
    if (threadIdx.x < kBins) {
      constexpr u32 kAtOnce = 8;
      Bin sum{0, 0};
#pragma unroll 1
      for (u32 first = 0; first < cluster::size(); first += kAtOnce) {
        Bin bins[kAtOnce];
        // Each block starts with another, or all would queue at one. With few, some are read twice.
#pragma unroll
        for (u32 i = 0; i < kAtOnce; ++i) {
          bins[i] = cluster::peer(bins_[threadIdx.x],
                                  ((first + i) ^ cluster::rank()) & (cluster::size() - 1));
        }
#pragma unroll
        for (u32 i = 0; i < kAtOnce; ++i) {
          if (i < cluster::size())
            sum = {sum.count + bins[i].count, sum.coarse_mass + bins[i].coarse_mass};
        }
      }
      own = {sum.count, u64{sum.coarse_mass} << kCoarseShift};
    }
    const Tally before = sums_.scan(own).before;
    if (!before.reaches(limit) && (before + own).reaches(limit)) found_ = threadIdx.x;
    const auto under = [&](u32 bin) { return at_depth((bin + 1.01F) * width, scan.max); };
    if constexpr (kGathersAgain) {
      // After an overflow a class is known to hold over kCandidates / count tokens on average, so
      // this many should still hold `count`, with a quarter to spare.
      const u32 fewer = limit.count * limit.count / (kCandidates * 4 / 5);
      if (before.count < fewer && before.count + own.count >= fewer) higher_ = under(threadIdx.x);
    }
    if (Config::kKept && before.count < leading && before.count + own.count >= leading)
      leading_ = under(threadIdx.x);
    __syncthreads();
    return found_ < kBins ? under(found_) : -kLargestFloat;
  }

  Bin bins_[kBins];
  BlockSums sums_;
  u32 found_;  ///< An ordinal, or a bin.
  float higher_;
  float leading_;
};

}  // namespace srt::sampler
