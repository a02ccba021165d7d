// A spec that is ready to run in one place: a context, or the CPU.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "driver/resources.hpp"
#include "spec/spec.hpp"

namespace srt::ops {

/// So that a grid has fewer than 2^31 blocks, with room for a plan twice as wide as any today.
constexpr std::int64_t kMostOutputs = (std::int64_t{1} << 27) - 1;

/// What a launch plan may depend on.
struct Capacity {
  u32 multiprocessors;
  u32 largest_cluster;  ///< 1 on a GPU without clusters.
};

/// What a caller may decide about a launch.
struct Route {
  std::int64_t blocks_per_row = 0;  ///< 0 leaves the choice to the plan.
  bool ordinary = false;            ///< It does not start early.
};

struct OnGpu {
  driver::Context context;
  driver::Function function;
  Capacity capacity;
  bool can_start_early;  ///< Whether a launch can overlap the end of the kernel before it.

  /// A cluster for each of `rows`, which may be none: of `planned` blocks, unless the route says.
  void launch(u32 rows, u32 planned, Route route, CUstream stream, const void* params) const {
    if (rows == 0) return;
    const u32 blocks = route.blocks_per_row == 0 ? planned : static_cast<u32>(route.blocks_per_row);
    function.launch({rows * blocks, kThreads, blocks, can_start_early && !route.ordinary}, stream,
                    params);
  }
};

struct Kernel {
  Spec spec;
  u32* marks;                ///< As this kernel addresses them; see report_status.
  std::optional<OnGpu> gpu;  ///< Nothing for the CPU back end.
};

/// The context is current.
OnGpu load(const driver::Context& context, const Spec& spec, std::string_view cubin);

/// How many blocks share each row, given the most that would have enough to do.
u32 split_rows(u32 rows, u32 most_blocks, Capacity capacity);

}  // namespace srt::ops
