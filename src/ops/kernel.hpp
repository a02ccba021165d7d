// A spec that is ready to run in one place: a context, or the CPU.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "cpu/settings.hpp"
#include "driver/resources.hpp"
#include "spec/spec.hpp"

namespace srt::ops {

/// So that a grid has fewer than 2^31 blocks, with room for a plan twice as wide as any today.
constexpr std::int64_t kMostOutputs = SAMPLING_RT_MAX_OUTPUTS;

/// What a launch plan may depend on.
struct Capacity {
  u32 multiprocessors;
  u32 largest_cluster;  ///< 1 on a GPU without clusters.
};

/// What a caller may decide about a launch.
struct Route {
  std::int64_t blocks_per_row = 0;  ///< 0 leaves the choice to the plan.
  bool ordinary = false;            ///< It does not start early.

  [[nodiscard]] u32 blocks_or(u32 planned) const {
    return blocks_per_row == 0 ? planned : static_cast<u32>(blocks_per_row);
  }
};

struct BlockSize {
  u32 threads;
  u32 shared_bytes;
};

struct OnGpu {
  driver::Context context;
  driver::Function function;
  std::optional<driver::Function> for_short_rows;  ///< Only `topk` has one.
  Capacity capacity;
  bool can_start_early;  ///< Whether a launch can overlap the end of the kernel before it.
  int arch;              ///< That the module was compiled for.
  BlockSize full_block;

  /// A cluster for each of `rows`, which may be none: of `planned` blocks, unless the route says.
  void launch(u32 rows, u32 planned, BlockSize block, Route route, CUstream stream,
              const void* params) const {
    launch(function, rows, planned, block, route, stream, params);
  }

  void launch(const driver::Function& entry, u32 rows, u32 planned, BlockSize block, Route route,
              CUstream stream, const void* params) const {
    if (rows == 0) return;
    const u32 blocks = route.blocks_or(planned);
    entry.launch({rows * blocks, block.threads, block.shared_bytes, blocks,
                  can_start_early && !route.ordinary},
                 stream, params);
  }
};

struct Kernel {
  Spec spec;
  u32* marks;                ///< As this kernel addresses them; see report_status.
  std::optional<OnGpu> gpu;  ///< Nothing for the CPU back end.
  cpu::Settings cpu = {};    ///< Only for the CPU back end.
};

/// Refuses a GPU that is too old for the kernels.
void check_supported(const driver::Device& device);

/// The context is current. The cubin was compiled for `arch`.
OnGpu load(const driver::Context& context, const Spec& spec, int arch, std::string_view cubin);

/// Refuses a stream or a number of blocks that the kernel's device cannot take.
void check_route(const Kernel& kernel, Route route, CUstream stream);

/// How many blocks share each row, given the most that would have enough to do.
u32 split_rows(u32 rows, u32 most_blocks, Capacity capacity);

}  // namespace srt::ops
