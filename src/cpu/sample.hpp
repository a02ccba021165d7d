// `sample` and `filter` on host memory. They give the deterministic kernels' results, bit for bit.
#pragma once

#include "cpu/prepared_row.hpp"

namespace srt::cpu {

void sample(const Spec& spec, const SampleParams& params);
void filter(const Spec& spec, const FilterParams& params);

}  // namespace srt::cpu
