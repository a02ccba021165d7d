#include "ops/plan.hpp"

namespace srt::ops {
namespace {

/// More than eight blocks pay only where most of a row's time goes to summing it. Merging lists and
/// tables takes longer with each block.
bool only_sums(const Spec& spec) {
  if (spec.has_edits() || spec.kept || spec.k != 0) return false;
  return spec.op == Op::score || (spec.op == Op::sample && spec.logprobs == Logprobs::none);
}

}  // namespace

u32 plan_blocks_per_row(const Spec& spec, const PreparationParams& params, u32 rows,
                        Capacity capacity) {
  const u64 elements = u64{spec.vocab} + params.bias_ids.width + params.prompt.width +
                       params.output.width + params.history.width + params.output_counts.width;
  if (!only_sums(spec)) capacity.largest_cluster = lesser(capacity.largest_cluster, 8U);
  return split_rows(rows, static_cast<u32>(divide_up<u64>(elements, kTileTokens)) / (2 * kRunTiles),
                    capacity);
}

}  // namespace srt::ops
