// The edits that read a request's history in order. It is the twin of kernels/sampler/repeats.cuh.
#pragma once

#include "core/history.hpp"
#include "cpu/workspace.hpp"

namespace srt::cpu {

/// With only what the penalties see of the history.
Preparation within_window(Preparation preparation, const History& history);

/// Applies DRY and the ban on repeated n-grams. Returns whether every id that they read is padding
/// or in the vocabulary.
bool apply_repeats(Workspace& workspace, std::span<float> values, const History& history);

}  // namespace srt::cpu
