// Reading a row of logits in host memory.
#pragma once

#include <vector>

#include "shared/sample_params.hpp"
#include "spec/spec.hpp"

namespace srt::cpu {

float f16_to_f32(u16 bits);

/// The row's `vocab` values. Every dtype converts to f32 exactly.
std::vector<float> read_row(const Spec& spec, const SampleParams& params, u32 row);

}  // namespace srt::cpu
