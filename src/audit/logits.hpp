// A call's inputs, as the audit reads them.
#pragma once

#include <vector>

#include "audit/reference.hpp"
#include "core/sample_params.hpp"
#include "spec/spec.hpp"

namespace srt::audit {

/// The row as logits, after the mask, the bias, the penalties, DRY and the bans. Those are
/// defined in f32, so each of their steps is rounded.
std::vector<double> logits_of(const Spec& spec, const void* rows, const RowInputs& inputs);

/// They are invalid if the inputs are.
RowParameters parameters_of(const DistributionParams& params, const RowInputs& inputs);

i64 id_at(const void* ids, bool wide, u64 at);

i64 token_at(const SampleParams& params, u32 row, u32 draw);

}  // namespace srt::audit
