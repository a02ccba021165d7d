// What `sample`, `filter` and `verify` do with the arguments that they have in common.
#pragma once

#include "ops/read_inputs.hpp"

namespace srt::ops {

/// What defines each row's distribution. Each row of the batch has `steps` rows of logits.
void convert_distribution(const Spec& spec, const SampleArgs& args, DistributionParams& params,
                          u32 steps = 1);

/// The seed, the position, the tokens and the logprobs.
void convert_draw(const Spec& spec, const SampleArgs& args, SampleParams& params);

/// Refuses invalid scalars and what the spec lacks, and lists the arrays. `logits` is their extent.
void check_distribution(const Spec& spec, DistributionParams& params, Extent logits, Arrays& arrays,
                        u32 steps = 1);

/// The same for the draw, with `row_tokens` tokens for each row.
void check_draw(const Spec& spec, SampleParams& params, u32 row_tokens, Arrays& arrays);

/// The extent of logits that have one row for each of `logits_rows`.
Extent logits_extent(const Spec& spec, const DistributionParams& params);

}  // namespace srt::ops
