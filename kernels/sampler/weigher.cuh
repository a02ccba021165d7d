// Weights on the device, and rough distances between values.
#pragma once

#include "core/measure.hpp"
#include "sampler/shape.cuh"

namespace srt::sampler {

template <bool kDeterministic>
struct Exp2 : PortableExp2 {};

template <>
struct Exp2<false> {
  static float of_product(float a, float b) { return ptx::exp2_approximate(a * b); }
};

template <Values kValues>
struct FixedInput {
  static constexpr bool probs = kValues == Values::probs;
};

template <Values kValues>
using WeigherOf = BasicWeigher<Exp2<Config::kDeterministic>, FixedInput<kValues>>;
using Weigher = WeigherOf<Config::kInput>;

// A ranking adds up masses `By` one of two things: a temperature, or any Measure.

struct MeasureWeigher {
  Measure measure;

  u64 weight(float x) const { return measure.of<Weigher>(x); }
};

inline Weigher weigher_of(InverseTemperature by, float row_max) { return {by, row_max}; }
inline MeasureWeigher weigher_of(const Measure& by, float /*row_max*/) { return {by}; }

/// For guesses, which need not be right.
inline Weigher rough_weigher(Weigher weigher) { return weigher; }
inline Weigher rough_weigher(const MeasureWeigher& weigher) {
  return {weigher.measure.inv_temp, weigher.measure.anchor};
}

/// About how far x lies below `row_max` as a logit, which is all that thresholds and bins need. It
/// never falls as x does. The bits of a probability stand for its logarithm, within kDepthError.
inline float depth_of(float x, float row_max) {
  if constexpr (!kProbs) return row_max - x;
  const i32 steps = static_cast<i32>(bits_of(row_max)) - max(static_cast<i32>(bits_of(x)), 0);
  return static_cast<float>(steps) * 0x1.62e43p-24F;
}

inline float at_depth(float depth, float row_max) {
  if constexpr (!kProbs) return row_max - depth;
  const u32 bits = bits_of(row_max);
  return float_of(bits - min(__float2uint_rz(depth * 0x1.715476p23F), bits));
}

constexpr float kDepthError = kProbs ? 0.06F : 0;

}  // namespace srt::sampler
