// The `topk` operation on host memory.
#pragma once

#include "core/topk_params.hpp"
#include "cpu/settings.hpp"
#include "spec/spec.hpp"

namespace srt::cpu {

void topk(const Spec& spec, const TopKParams& params, const Settings& settings);

}  // namespace srt::cpu
