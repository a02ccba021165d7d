// Natural logarithms from IEEE operations alone. Deterministic tokens depend on every rounding.
#pragma once

#include "core/scalar.hpp"

namespace srt {

/// log(2^exponent * a / b), where a / b is within a factor of about the root of 2 of 1.
inline float log_of_parts(i32 exponent, float a, float b) {
  const float s = (a - b) / (a + b);  // log(a / b) = 2 atanh(s)
  float series = 2.0F / 9;
  series = fused(series, s * s, 2.0F / 7);
  series = fused(series, s * s, 2.0F / 5);
  series = fused(series, s * s, 2.0F / 3);
  series = fused(series, s * s, 2.0F);
  return fused(static_cast<float>(exponent), 0x1.62e43p-1F, series * s);
}

/// For x in (0, 2].
inline float portable_log(float x) {
  constexpr u32 kRootHalfBits = 0x3f3504f3U;
  const u32 bits = bits_of(x * 0x1p24F);  // No longer subnormal.
  const i32 exponent = static_cast<i32>(bits - kRootHalfBits) >> 23;
  return log_of_parts(exponent - 24, float_of(bits - (static_cast<u32>(exponent) << 23)), 1);
}

/// A positive number as 2^exponent, give or take a constant, times a mantissa in [1, 2).
struct Binary {
  i32 exponent;
  float mantissa;

  static Binary of(float x) {
    const bool tiny = x < 0x1p-126F;
    const u32 bits = bits_of(tiny ? x * 0x1p24F : x);
    return {static_cast<i32>(bits >> 23) - (tiny ? 24 : 0),
            float_of((bits & 0x7fffffU) | 0x3f800000U)};
  }
};

/// log(x / y) for a positive y, with a small relative error however close the two are. It is -inf
/// unless x is positive and y is finite.
SRT_OUT_OF_LINE inline float portable_log_ratio(float x, float y) {
  if (!(x > 0) || y == infinity()) return -infinity();
  if (x == infinity()) return x;
  const Binary a = Binary::of(x);
  const Binary b = Binary::of(y);
  constexpr float kRootTwo = 0x1.6a09e6p0F;
  const i32 carry = a.mantissa > b.mantissa * kRootTwo   ? 1
                    : a.mantissa * kRootTwo < b.mantissa ? -1
                                                         : 0;
  const float mantissa = float_of(bits_of(a.mantissa) - (static_cast<u32>(carry) << 23));
  return log_of_parts(a.exponent - b.exponent + carry, mantissa, b.mantissa);
}

}  // namespace srt
