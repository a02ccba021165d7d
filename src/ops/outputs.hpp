// The arguments of a draw, and those of the outputs that describe a distribution.
#pragma once

#include "ops/read_inputs.hpp"

namespace srt::ops {

/// The logprobs, the entropy and the kept set.
void convert_report(const SampleArgs& args, ReportParams& params);

/// Those, the seed and the tokens.
void convert_draw(const Spec& spec, const SampleArgs& args, SampleParams& params);

/// Refuses what the spec lacks, and lists the arrays. There are `rows` of each output, but
/// `tokens_each` times as many logprobs and ranks.
void check_report(const Spec& spec, ReportParams& params, u64 rows, u32 tokens_each,
                  Arrays& arrays);

/// The same for a draw, with `row_tokens` tokens for each row of the batch.
void check_draw(const Spec& spec, SampleParams& params, u32 row_tokens, Arrays& arrays);

// For an operation that has none. `where` names it, as in "by filter".
void refuse_draw(const Spec& spec, const SampleArgs& args, std::string_view where);
void refuse_report(const SampleArgs& args, std::string_view where);

}  // namespace srt::ops
