// Reading a row of logits in host memory.
#pragma once

#include <vector>

#include "core/scalar.hpp"

namespace srt::cpu {

/// To the nearest, and ties to even, as is the next.
inline u16 f32_to_bf16(float value) {
  const u32 bits = bits_of(value);
  return static_cast<u16>(std::isnan(value) ? bits >> 16 | 0x40
                                            : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

inline u16 f32_to_f16(float value) {
  const float size = std::abs(value);
  const u32 bits = bits_of(size);
  // The last place of 0.5 is that of a subnormal f16, so the addition does the rounding.
  const u32 subnormal = bits_of(size + 0.5F) - bits_of(0.5F);
  // A carry out of the significand raises the exponent by itself.
  const u32 normal = (bits - ((127U - 15U) << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
  const u32 number = size < 0x1p-14F ? subnormal : lesser(normal, 0x7c00U);
  return static_cast<u16>((bits_of(value) >> 16 & 0x8000) | (std::isnan(value) ? 0x7e00 : number));
}

/// `count` values, from element `offset` on. Every dtype converts to f32 exactly.
std::vector<float> read_row(Dtype dtype, const void* elements, u64 offset, u64 count);

}  // namespace srt::cpu
