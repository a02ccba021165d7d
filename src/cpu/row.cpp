#include "cpu/row.hpp"

#include <algorithm>

namespace srt::cpu {

u16 f32_to_bf16(float value) {
  const u32 bits = bits_of(value);
  if (std::isnan(value)) return static_cast<u16>(bits >> 16 | 0x40);
  return static_cast<u16>((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

u16 f32_to_f16(float value) {
  const u32 sign = bits_of(value) >> 16 & 0x8000;
  const float size = std::abs(value);
  if (std::isnan(value)) return static_cast<u16>(sign | 0x7e00);
  if (size >= 65520) return static_cast<u16>(sign | 0x7c00);
  // In units of the last place, a carry out of the significand raises the exponent by itself.
  const int exponent = std::max(std::ilogb(size), -14);
  const auto units = static_cast<u32>(std::nearbyint(std::ldexp(size, 10 - exponent)));
  return static_cast<u16>(sign | ((static_cast<u32>(exponent + 14) << 10) + units));
}

std::vector<float> read_row(Dtype dtype, const void* elements, u64 offset, u64 count) {
  if (dtype == Dtype::f32) {
    const float* first = static_cast<const float*>(elements) + offset;
    return {first, first + count};
  }
  const u16* first = static_cast<const u16*>(elements) + offset;
  std::vector<float> values(count);
  std::transform(first, first + count, values.begin(), [&](u16 bits) {
    return dtype == Dtype::f16 ? f16_to_f32(bits) : bf16_to_f32(bits);
  });
  return values;
}

void write_element(Dtype dtype, void* elements, u64 at, float value) {
  if (dtype == Dtype::f32) {
    static_cast<float*>(elements)[at] = value;
  } else {
    static_cast<u16*>(elements)[at] = dtype == Dtype::f16 ? f32_to_f16(value) : f32_to_bf16(value);
  }
}

}  // namespace srt::cpu
