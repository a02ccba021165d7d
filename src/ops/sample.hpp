// The `sample` operation: check the arguments, choose a launch plan, launch.
#pragma once

#include <cstdint>
#include <string_view>

#include "ops/kernel.hpp"
#include "shared/sample_params.hpp"

namespace srt::ops {

/// So that a grid has fewer than 2^31 blocks, with room for a plan twice as wide as any today.
constexpr std::int64_t kMostOutputs = (std::int64_t{1} << 27) - 1;

struct SampleCall {
  SampleParams params;
  std::int64_t blocks_per_row = 0;  ///< 0 leaves the choice to the plan.
};

/// Loads the module of a `sample` spec. The context is current.
OnGpu load_sample(const driver::Context& context, const Spec& spec, std::string_view cubin);

/// Refuses invalid scalars, unusable pointers, and stages that the spec's chain lacks.
void check_sample(const Spec& spec, const SampleParams& params);

u32 plan_blocks_per_row(const Spec& spec, u32 outputs, Capacity capacity);

/// On the memory of the kernel's own device.
void sample(const Kernel& kernel, SampleCall call, CUstream stream);

/// On host memory, whatever the kernel's device. Returns when the tokens are there.
void sample_host(const Kernel& kernel, SampleCall call);

}  // namespace srt::ops
