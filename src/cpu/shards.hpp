// The passes over sharded rows, on host memory. It is the twin of kernels/shards.
#pragma once

#include "core/shards.hpp"
#include "cpu/sample.hpp"

namespace srt::cpu {

void run_pass(const Spec& spec, const Sharded<SampleParams>& params, const Settings& settings);
void run_pass(const Spec& spec, const Sharded<ScoreParams>& params, const Settings& settings);

}  // namespace srt::cpu
