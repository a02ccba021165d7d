// Whether the logprobs, entropies and kept sets of a row's draws agree with float64.
#pragma once

#include "audit/logits.hpp"

namespace srt::audit {

/// `reference` is that of the row's `logits`. Where rounding leaves the cut open, any cut within
/// its range passes.
bool outputs_hold(const Spec& spec, const SampleParams& params, u32 row,
                  const std::vector<double>& logits, const Reference& reference);

}  // namespace srt::audit
