// How `sample`, `filter`, `score` and `verify` are launched: how many blocks a row gets.
#pragma once

#include <concepts>

#include "core/sample_params.hpp"
#include "ops/kernel.hpp"

namespace srt::ops {

/// Each block gets at least two runs of tiles, or as many elements of lists.
u32 plan_blocks_per_row(const Spec& spec, const PreparationParams& params, u32 rows,
                        Capacity capacity);

/// `params` is the kernel's argument.
template <std::derived_from<DistributionParams> Params>
void launch_rows(const Spec& spec, const OnGpu& gpu, u32 rows, Route route, CUstream stream,
                 const Params& params) {
  gpu.launch(rows, plan_blocks_per_row(spec, params.preparation, rows, gpu.capacity),
             gpu.full_block, route, stream, &params);
}

}  // namespace srt::ops
