// Guessing a threshold from a sample of a long row. Only speed rests on the guess.
#pragma once

#include "topk/scale.cuh"
#include "topk/search.cuh"

namespace srt::topk {

/// Each thread looks at a few quads, far apart, and keeps the best key of each of their four
/// places. Every block of a cluster takes the same sample, and so makes the same guess.
class Subsample {
 public:
  explicit Subsample(const Window& window) : keys_{} {
    constexpr u32 kAtOnce = 4;
    const u32 length = window.length();
    // One score in 32, thinning to one in 128 on long rows.
    const u32 each = greater(lesser(divide_up(length, 1U << 16), 4U), divide_up(length, 1U << 18));
    fraction_ = __fdividef(each * kThreads * Quad::kTokens, length);

    // A quad from each of equal strata, at a hashed place, so that no period of the row is in step.
    const u32 first = divide_up(window.token_of(0), Quad::kTokens);
    const u32 quads = window.token_of(length) / Quad::kTokens - first;
    const u32 pitch = __float2uint_rz(__fdividef(quads - 1, each * kThreads) * kUnit);
#pragma unroll 1
    for (u32 done = 0; done < each; done += kAtOnce) {
      u32 tokens[kAtOnce];
      Quad seen[kAtOnce];
#pragma unroll
      for (u32 i = 0; i < kAtOnce; ++i) {
        const u32 stratum = lesser(done + i, each - 1) * kThreads + threadIdx.x;
        const u32 place = stratum * pitch / kUnit + __umulhi(hash(stratum), pitch / kUnit);
        tokens[i] = (first + place) * Quad::kTokens;
        if (done + i < each) seen[i] = window.quad(tokens[i]);
      }
#pragma unroll
      for (u32 i = 0; i < kAtOnce; ++i) {
        if (done + i == each) break;
#pragma unroll
        for (u32 j = 0; j < Quad::kTokens; ++j)
          keys_[j] = greater(keys_[j], key_of_ordinal(ordinal_with_nan_last(seen[i][j]),
                                                      precedence(window.index_of(tokens[i]) + j)));
      }
    }
  }

  /// A threshold that k scores probably reach, and probably no more than a list holds. For the
  /// whole block. The histogram is clear.
  Key threshold(Histogram& histogram, Scale scale, u32 k) const {
    // The square root of a Poisson count has deviation 1/2, or 1 if the quads count as one score
    // each. The margin is three of the latter, or half the way to a full list.
    const float needed = ptx::sqrt_approximate(fraction_ * k);
    const float root =
        fminf(needed + 3, (needed + ptx::sqrt_approximate(fraction_ * kCandidates)) / 2);
    const u32 count = lesser(__float2uint_ru(root * root), kThreads * Quad::kTokens);
    const Quota quota{count, count / 8 + 4};

#pragma unroll
    for (const Key key : keys_) scale.count(histogram, value_of(key));
    const Bin bin = histogram.find(Team::of_block(), count);
    if (warp::uniform(bin.count != 0 && bin.before + bin.count <= count + quota.slack))
      return key_of_ordinal(ordinal_with_nan_last(scale.bracket(bin.index).low), kLastIndex);

    const auto for_each_score = [&](auto visit) {
#pragma unroll
      for (const Key key : keys_) visit(ordinal_of(key), index_of(key));
    };
    return find_threshold(histogram, Team::of_block(), for_each_score, Interval::all(), quota);
  }

 private:
  /// The pitch of the strata is in quads, with this as its fixed-point 1.
  static constexpr u32 kUnit = 1024;

  Key keys_[Quad::kTokens];
  float fraction_;  ///< Of the row's scores, in the sample.
};

}  // namespace srt::topk
