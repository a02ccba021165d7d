// Whether the logprobs, entropies and kept sets of a row's draws agree with float64.
#pragma once

#include "audit/logits.hpp"

namespace srt::audit {

/// `reference` is that of the row's `draws`. Where rounding leaves the cut open, any cut within its
/// range passes, and where XTC's coin is open, either side does.
bool outputs_hold(const Spec& spec, const SampleParams& params, u32 row, std::span<const u32> draws,
                  const Reference& reference);

}  // namespace srt::audit
