// From logits to weights. Deterministic tokens depend on every rounding in this file.
#pragma once

#include "shared/layout.hpp"

namespace srt {

/// The largest token weighs 2^40, so the weights of 2^22 tokens sum without overflow.
constexpr float kFullWeight = 0x1p40F;

/// A temperature, as the factors of: weight = 2^((x - top) * shrink * scale).
struct Rate {
  float shrink;  ///< A power of two that keeps x - top, and `lowest`, finite.
  float scale;
  float lowest;  ///< The shrunk difference at which a weight is 2^-64, which truncates to zero.

  bool operator==(const Rate& other) const {
    return shrink == other.shrink && scale == other.scale;
  }
};

inline Rate rate_of(float temperature) {
  constexpr float kLog2E = 0x1.715476p0F;
  const bool huge = temperature > 0x1p60F;
  const float scale = huge ? kLog2E / (temperature * 0x1p-64F) : 2 * kLog2E / temperature;
  const float finite = lesser(scale, kLargestFloat);
  return {huge ? 0x1p-64F : 0.5F, finite, -64 / finite};
}

/// 2^(a * b) from IEEE operations alone, within 1.7e-7, for a product in [-64, 0].
struct PortableExp2 {
  static float of_product(float a, float b) {
    constexpr float kRounder = 0x1.8p23F;  // Adding it leaves the nearest integer in the low bits.
    const float rounded = fused(a, b, kRounder);
    const float fraction = fused(a, b, kRounder - rounded);
    float power = 0x1.5bba14p-10F;  // Minimax in relative error on [-1/2, 1/2], and exact at 0.
    power = fused(power, fraction, 0x1.3cea88p-7F);
    power = fused(power, fraction, 0x1.c6b752p-5F);
    power = fused(power, fraction, 0x1.ebf9bcp-3F);
    power = fused(power, fraction, 0x1.62e42ap-1F);
    power = fused(power, fraction, 1.0F);
    return float_of(bits_of(power) + (bits_of(rounded) << 23));
  }
};

/// The natural logarithm of x in (0, 1], from IEEE operations alone.
inline float portable_log(float x) {
  constexpr u32 kRootHalfBits = 0x3f3504f3U;
  const u32 bits = bits_of(x * 0x1p24F);  // No longer subnormal.
  const i32 exponent = static_cast<i32>(bits - kRootHalfBits) >> 23;
  const float mantissa = float_of(bits - (static_cast<u32>(exponent) << 23));
  const float s = (mantissa - 1) / (mantissa + 1);  // log(mantissa) = 2 atanh(s)
  float series = 2.0F / 9;
  series = fused(series, s * s, 2.0F / 7);
  series = fused(series, s * s, 2.0F / 5);
  series = fused(series, s * s, 2.0F / 3);
  series = fused(series, s * s, 2.0F);
  return fused(static_cast<float>(exponent - 24), 0x1.62e43p-1F, series * s);
}

/// The largest value of a tile, and the sum of its tokens' ratios to that value.
struct TileSummary {
  float top;
  float sum;
};

/// Weighs values against `top`, the largest of them.
template <class Exp2>
struct BasicWeigher {
  Rate rate;
  float top;

  /// exp((x - top) / T), for a finite top. NaN and -inf give 2^-64.
  [[nodiscard]] float ratio(float x) const { return power(difference(x)); }

  /// An integer, so that sums of weights do not depend on their order. `top` may be +inf.
  [[nodiscard]] u64 weight(float x) const {
    return static_cast<u64>(power(x == top ? 0 : difference(x)) * kFullWeight);
  }

  [[nodiscard]] u64 mass(TileSummary tile) const {
    return static_cast<u64>(tile.sum * ratio(tile.top) * kFullWeight);
  }

 private:
  [[nodiscard]] float difference(float x) const {
    return fused(x, rate.shrink, -top * rate.shrink);
  }

  [[nodiscard]] float power(float difference) const {
    return Exp2::of_product(at_least(difference, rate.lowest), rate.scale);
  }
};

}  // namespace srt
