// The `sample` operation: check the arguments, choose a launch plan, launch.
#pragma once

#include <cstdint>

#include "ops/distribution.hpp"

namespace srt::ops {

struct SampleCall {
  SampleParams params;
  Route route{};
};

/// Refuses invalid scalars, unusable pointers, and what the spec lacks.
void check_sample(const Spec& spec, const SampleParams& params);

/// The seed, the position, and `count` tokens.
void stage_draw(Staging& staging, SampleParams& params, u64 count);

/// On the memory of the kernel's own device.
void sample(const Kernel& kernel, SampleCall call, CUstream stream);

/// On host memory, whatever the kernel's device. Returns when the tokens are there.
void sample_host(const Kernel& kernel, SampleCall call);

}  // namespace srt::ops
