// The `sample` operation: check the arguments, choose a launch plan, launch.
#pragma once

#include <cstdint>

#include "ops/kernel.hpp"
#include "shared/sample_params.hpp"

namespace srt::ops {

struct SampleCall {
  SampleParams params;
  std::int64_t blocks_per_row = 0;  ///< 0 leaves the choice to the plan.
};

/// Refuses invalid scalars, unusable pointers, and stages that the spec's chain lacks.
void check_sample(const Spec& spec, const SampleParams& params);

/// Each block gets at least two runs of tiles.
u32 plan_blocks_per_row(const Spec& spec, u32 outputs, Capacity capacity);

/// On the memory of the kernel's own device.
void sample(const Kernel& kernel, SampleCall call, CUstream stream);

/// On host memory, whatever the kernel's device. Returns when the tokens are there.
void sample_host(const Kernel& kernel, SampleCall call);

}  // namespace srt::ops
