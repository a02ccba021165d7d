// `sample`, `filter` and `score` on host memory. They give the deterministic kernels' results, bit
// for bit.
#pragma once

#include "core/sample_params.hpp"
#include "core/score_params.hpp"
#include "cpu/prepared_row.hpp"
#include "cpu/settings.hpp"

namespace srt::cpu {

void sample(const Spec& spec, const SampleParams& params, const Settings& settings);
void filter(const Spec& spec, const FilterParams& params, const Settings& settings);
void score(const Spec& spec, const ScoreParams& params, const Settings& settings);

void sample_row(Workspace& workspace, const Spec& spec, const SampleParams& params, u32 row);
void score_row(Workspace& workspace, const Spec& spec, const ScoreParams& params, u32 row);

}  // namespace srt::cpu
