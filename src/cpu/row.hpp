// Reading a row of logits in host memory.
#pragma once

#include <vector>

#include "core/scalar.hpp"

namespace srt::cpu {

/// To the nearest, and ties to even.
u16 f32_to_f16(float value);
u16 f32_to_bf16(float value);

/// `count` values, from element `offset` on. Every dtype converts to f32 exactly.
std::vector<float> read_row(Dtype dtype, const void* elements, u64 offset, u64 count);

/// Sets an element to the nearest value of its dtype.
void write_element(Dtype dtype, void* elements, u64 at, float value);

}  // namespace srt::cpu
