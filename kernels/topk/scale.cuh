// Fitting a histogram's bins to a row, from 32 of its scores. Only speed rests on the fit.
#pragma once

#include "topk/histogram.cuh"
#include "topk/window.cuh"

namespace srt::topk {

/// Scatters places in a row, so that no period of the row is in step with them.
inline u32 hash(u32 x) {
  x *= 0x9e3779b1U;
  return (x ^ x >> 15) * 0x85ebca6bU;
}

/// The values from `low` up to, but without, `high`. If `high` is NaN they include +inf.
struct Bracket {
  float low;
  float high;
};

/// Maps scores to the floats from 1/16 to 1, whose bits are their bins. So bins are narrowest where
/// the k-th score should be, and widen towards a long tail. Scores well below the k-th get no bin.
class alignas(16) Scale {
 public:
  Scale() = default;

  /// The first warp's lanes each load a score. The other warps get nothing.
  static float probe(const Window& window) {
    if (threadIdx.x >= warp::kLanes) return 0;
    const u32 stratum = window.length() * threadIdx.x / warp::kLanes;
    const u32 within = __umulhi(hash(threadIdx.x + 1), window.length() / warp::kLanes);
    return window.at(window.token_of(stratum + within));
  }

  /// For the first warp. `share` is k over the row's length.
  Scale(float probe, float share) {
    probe = fabsf(probe) < kHuge ? probe : copysignf(kHuge, probe > 0 ? 1.0F : -1.0F);
    float places[2] = {};
#pragma unroll
    for (u32 i = 0; i < warp::kLanes; ++i)
      places[i % 2] += ptx::one_if_at_least(__shfl_sync(warp::kAll, probe, i), probe);
    const auto at_place = [&](float place) {
      const bool reaches = places[0] + places[1] >= fminf(place, warp::kLanes);
      return value_of_ordinal(warp::max(reaches ? ordinal_of(probe) : 0));
    };
    // In fewer than one row of 10,000, that many probes are above the k-th score.
    const float expected = share * warp::kLanes;
    const float place = floorf(expected + 3.3F * ptx::sqrt_approximate(expected * (1 - share)) + 3);
    const float low = at_place(place);
    const float least_spread = fused(fabsf(low), 0x1p-12F, 1 / kHuge);
    const float spread = fmaxf(at_place(2) - at_place(place + 6), least_spread);
    width_ = 15 * spread;
    factor_ = __fdividef(1, width_);
    offset_ = fused(-low, factor_, place > warp::kLanes ? 0x1p-4F : 0x1p-8F);
    shift_ = 25 - bin_bits();  // The four binades above kBottom have 2^25 floats.
  }

  void count(Histogram& histogram, float score) const {
    const float y = fused(saturated(fused(score, factor_, offset_)), 1 - kBottom, kBottom);
    histogram.add(bits_of(1.0F) >> shift_, bits_of(y) >> shift_);
  }

  /// The scores of a bin, and an eighth of each neighbour's to allow for rounding.
  Bracket bracket(u32 bin) const {
    const u32 step = 1U << shift_;
    const u32 bits = bits_of(1.0F) - bin * step;
    const auto score = [&](u32 y) {
      return fused(float_of(y) - kBottom, 1 / (1 - kBottom), -offset_) * width_;
    };
    return {score(bits - step / 8), bin == 0 ? float_of(~0U) : score(bits + step + step / 8)};
  }

 private:
  static constexpr float kBottom = 0x1p-4F;
  static constexpr float kHuge = 0x1p100F;  ///< It stands for anything larger, and -kHuge for NaN.

  float factor_;
  float offset_;
  float width_;  ///< Of all the bins. It is one over the factor.
  u32 shift_;
};

}  // namespace srt::topk
