// The `topk` operation: check the arguments, choose a launch plan, launch.
#pragma once

#include "ops/kernel.hpp"
#include "shared/topk_params.hpp"

namespace srt::ops {

struct TopKCall {
  TopKParams params;
  Route route{};
};

/// Each block gets at least a round of the longest row that the call may have.
u32 plan_blocks_per_row(const TopKParams& params, Capacity capacity);

/// On the memory of the kernel's own device.
void topk(const Kernel& kernel, TopKCall call, CUstream stream);

/// On host memory, whatever the kernel's device. Returns when the indices are there.
void topk_host(const Kernel& kernel, TopKCall call);

}  // namespace srt::ops
