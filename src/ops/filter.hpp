// The `filter` operation: check the arguments, choose a launch plan, launch.
#pragma once

#include "ops/distribution.hpp"

namespace srt::ops {

struct FilterCall {
  FilterParams params;
  Route route{};
};

/// On the memory of the kernel's own device.
void filter(const Kernel& kernel, FilterCall call, CUstream stream);

/// On host memory, whatever the kernel's device. Returns when the output is there.
void filter_host(const Kernel& kernel, FilterCall call);

}  // namespace srt::ops
