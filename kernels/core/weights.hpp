// From values to weights. Deterministic tokens depend on every rounding in this file.
#pragma once

#include "core/layout.hpp"
#include "core/logarithm.hpp"

namespace srt {

/// The largest token weighs 2^40, so the weights of 2^22 tokens sum without overflow.
constexpr float kFullWeight = 0x1p40F;

/// One over a temperature, as the factors of: weight = 2^((x - max) * shrink * scale).
struct InverseTemperature {
  float shrink;  ///< A power of two that keeps x - max, and `lowest`, finite.
  float scale;
  float lowest;  ///< The shrunk difference at which a weight is 2^-64, which truncates to zero.

  static InverseTemperature of(float temperature) {
    constexpr float kLog2E = 0x1.715476p0F;
    const bool huge = temperature > 0x1p60F;
    const float scale = huge ? kLog2E / (temperature * 0x1p-64F) : 2 * kLog2E / temperature;
    const float finite = lesser(scale, kLargestFloat);
    return {huge ? 0x1p-64F : 0.5F, finite, -64 / finite};
  }

  bool operator==(const InverseTemperature& other) const {
    return shrink == other.shrink && scale == other.scale;
  }
};

/// 2^(a * b) from IEEE operations alone, within 1.7e-7, for a product in [-125, 0].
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

/// The largest value of a tile, and the sum of its tokens' ratios to that value.
struct alignas(8) TileSummary {
  float max;
  float sum;
};

/// Weighs values against `max`, the largest of them. `input.probs` says whether they are
/// probabilities; in a kernel it is a constant.
template <class Exp2, class Input>
struct BasicWeigher {
  InverseTemperature inv_temp;
  float max;
  Input input{};

  /// exp((x - max) / T), or (x / max)^(1 / T), for a finite max. NaN and -inf give 2^-64 or less.
  [[nodiscard]] float ratio(float x) const {
    if (input.probs && is_linear()) {
      const float boost = max < 0x1p-64F ? 0x1p64F : max > 0x1p64F ? 0x1p-64F : 1;  // For 1 / max.
      return saturated(x * boost * (1 / (max * boost)));
    }
    return power(difference(x));
  }

  /// An integer, so that sums of weights do not depend on their order. `max` may be +inf.
  [[nodiscard]] u64 weight(float x) const {
    if (input.probs) return static_cast<u64>((x == max ? 1 : ratio(x)) * kFullWeight);
    return static_cast<u64>(power(x == max ? 0 : difference(x)) * kFullWeight);
  }

  [[nodiscard]] u64 mass(TileSummary tile) const {
    return static_cast<u64>(tile.sum * ratio(tile.max) * kFullWeight);
  }

  // A token's moment is its ratio times its surprise. Over the mass, the moments add up to how far
  // the entropy lies above the least surprise of any token.

  /// Minus the ratio's logarithm to the base 2, and at most 64. `max` may be +inf.
  [[nodiscard]] float surprise(float x) const { return x == max ? 0 : in_bits(drop(x)); }

  /// A surprise in other units, which take less work. For a finite max.
  [[nodiscard]] float drop(float x) const { return at_least(difference(x), inv_temp.lowest); }
  [[nodiscard]] float in_bits(float drop) const { return drop * -inv_temp.scale; }

  /// In the units of a weight, as is the next.
  [[nodiscard]] u64 moment(float x) const {
    return x == max ? 0 : static_cast<u64>(ratio(x) * surprise(x) * kFullWeight);
  }

  /// `within` is the moment of the tile's tokens about its own maximum.
  [[nodiscard]] u64 moment(TileSummary tile, float within) const {
    return static_cast<u64>(at_least(fused(surprise(tile.max), tile.sum, within), 0) *
                            ratio(tile.max) * kFullWeight);
  }

  /// The ratio as far down as a normal f32 goes, and then 0. `max` may be +inf.
  [[nodiscard]] float fine_ratio(float x) const {
    if (input.probs && is_linear()) return x == max ? 1 : ratio(x);
    const float below = x == max ? 0 : difference(x);
    const float if_normal = Exp2::of_product(below, inv_temp.scale);
    return below >= inv_temp.lowest * (125.0F / 64) ? if_normal : 0;
  }

  /// The logarithm of the ratio at a temperature, which is that of `inv_temp`. `max` may be +inf.
  [[nodiscard]] float log_ratio(float x, float temperature) const {
    if (x == max) return 0;
    return input.probs ? portable_log_ratio(x, max) / temperature
                       : fused(x, 0.5F, -max * 0.5F) / temperature * 2;
  }

 private:
  /// Probabilities at a temperature of 1 need no logarithm.
  [[nodiscard]] bool is_linear() const { return inv_temp == InverseTemperature::of(1); }

  [[nodiscard]] float difference(float x) const {
    if (input.probs) return portable_log_ratio(x, max) * inv_temp.shrink;
    return fused(x, inv_temp.shrink, -max * inv_temp.shrink);
  }

  [[nodiscard]] float power(float difference) const {
    return Exp2::of_product(at_least(difference, inv_temp.lowest), inv_temp.scale);
  }
};

}  // namespace srt
