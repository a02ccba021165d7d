// Applies a request's bias, penalties, bans and mask to the values of a row.
#pragma once

#include "core/bans.hpp"
#include "cpu/workspace.hpp"

namespace srt::cpu {

/// Whether any of the functions below has something to do.
bool has_edits(const Preparation& preparation, const Bans& bans);

/// Returns whether every id is padding or in the vocabulary, and every count is possible.
bool apply_bias_and_penalties(Workspace& workspace, std::span<float> values,
                              const Preparation& preparation);

// For the next two, the memory of `values` goes on to a multiple of 32 elements.

/// Returns whether every id is padding or in the vocabulary, and every bad word is in its list.
bool apply_bans(Workspace& workspace, std::span<float> values, const Bans& bans,
                const Preparation& preparation);

void apply_mask(const Passes& passes, std::span<float> values, const Preparation& preparation);

}  // namespace srt::cpu
