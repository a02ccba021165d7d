#include "ops/plan.hpp"

namespace srt::ops {

u32 plan_blocks_per_row(const Spec& spec, const PreparationParams& params, u32 rows,
                        Capacity capacity) {
  const u64 elements = u64{spec.vocab} + params.bias_ids.width + params.prompt.width +
                       params.output.width + params.history.width + params.output_counts.width;
  return split_rows(rows, static_cast<u32>(divide_up<u64>(elements, kTileTokens)) / (2 * kRunTiles),
                    capacity);
}

}  // namespace srt::ops
