// What `sample`, `filter` and `verify` do with the arguments that define a row's distribution.
#pragma once

#include "ops/arguments.hpp"
#include "shared/sample_params.hpp"

namespace srt::ops {

/// Refuses invalid scalars, and stages that the spec's chain lacks. `prefix` starts their names.
void check_stages(const Spec& spec, const StageParams& stages, std::string_view prefix = "");

[[nodiscard]] bool any_stage_is_on(const StageParams& stages, u32 vocab);

/// Also refuses unusable pointers, and what the spec has no feature for.
void check_distribution(const Spec& spec, const DistributionParams& params);

/// Each block gets at least two runs of tiles.
u32 plan_blocks_per_row(const Spec& spec, u32 rows, Capacity capacity);

void launch_rows(const Kernel& kernel, const OnGpu& gpu, u32 rows, Route route, CUstream stream,
                 const void* params);

void stage(Staging& staging, StageParams& stages, u32 batch);

/// The last row of logits starts at `last_offset`. Each row of the batch has `steps` masks.
void stage(Staging& staging, const Spec& spec, DistributionParams& params, u64 last_offset,
           u32 steps = 1);

}  // namespace srt::ops
