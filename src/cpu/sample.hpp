// `sample`, `filter` and `score` on host memory. They give the deterministic kernels' results, bit
// for bit.
#pragma once

#include "core/sample_params.hpp"
#include "core/score_params.hpp"
#include "cpu/prepared_row.hpp"

namespace srt::cpu {

void sample(const Spec& spec, const SampleParams& params);
void filter(const Spec& spec, const FilterParams& params);
void score(const Spec& spec, const ScoreParams& params);

}  // namespace srt::cpu
