#include "ops/plan.hpp"

#include <algorithm>

#include "core/verify_params.hpp"

namespace srt::ops {
namespace {

/// The most words that any row's table of edits can need; see kernels/sampler/edits.cuh.
u64 edit_words(const Spec& spec, const PreparationParams& params) {
  const auto may_be_on = [](const RealParameter& given, float off) {
    return given.array != nullptr || given.scalar != off;
  };
  const bool repeats = may_be_on(params.repetition, 1);
  const u64 prompt = repeats ? params.prompt.width + u64{params.prompt_mask.width} * 32 : 0;
  const u64 history = prompt + params.output.width + params.output_counts.width;
  const u64 bias = params.bias_ids.width;
  if (bias == 0 && !may_be_on(params.frequency, 0) &&
      (prompt == 0 || !may_be_on(params.presence, 0)))
    return 0;
  const u64 drafts = spec.op == Op::verify ? kMostNodes : 0;
  return std::min<u64>(bias + history + drafts, spec.vocab) +
         (history + drafts != 0 ? 2 * bias : 0);
}

}  // namespace

u32 plan_blocks_per_row(const Spec& spec, const PreparationParams& params, u32 rows,
                        Capacity capacity) {
  const u64 elements = u64{spec.vocab} + params.bias_ids.width + params.prompt.width +
                       params.output.width + params.output_counts.width;
  return split_rows(rows, static_cast<u32>(divide_up<u64>(elements, kTileTokens)) / (2 * kRunTiles),
                    capacity);
}

u64 plan_more_shared_bytes(const Spec& spec, const PreparationParams& params) {
  const u64 words = greater<u64>(edit_words(spec, params), kLeastEditWords);
  return divide_up<u64>(words - kLeastEditWords, 4) * 16;
}

}  // namespace srt::ops
