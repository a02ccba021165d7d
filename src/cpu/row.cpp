#include "cpu/row.hpp"

#include <algorithm>

namespace srt::cpu {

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

}  // namespace srt::cpu
