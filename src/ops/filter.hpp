// The `filter` operation: check the arguments, choose a launch plan, launch.
#pragma once

#include "ops/distribution.hpp"

namespace srt::ops {

struct FilterCall {
  FilterParams params;
  std::int64_t blocks_per_row = 0;  ///< 0 leaves the choice to the plan.
};

/// On the memory of the kernel's own device.
void filter(const Kernel& kernel, FilterCall call, CUstream stream);

/// On host memory, whatever the kernel's device. Returns when the output is there.
void filter_host(const Kernel& kernel, FilterCall call);

}  // namespace srt::ops
