// A spec that is ready to run in one place: a context, or the CPU.
#pragma once

#include <optional>

#include "driver/resources.hpp"
#include "spec/spec.hpp"

namespace srt::ops {

/// What a launch plan may depend on.
struct Capacity {
  u32 multiprocessors;
  u32 largest_cluster;  ///< 1 on a GPU without clusters.
};

struct OnGpu {
  driver::Context context;
  driver::Function function;
  Capacity capacity;
};

struct Kernel {
  Spec spec;
  u32* marks;                ///< As this kernel addresses them; see SampleParams.
  std::optional<OnGpu> gpu;  ///< Nothing for the CPU back end.
};

}  // namespace srt::ops
