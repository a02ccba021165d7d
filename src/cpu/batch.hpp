// Spreads the rows of a call over threads.
#pragma once

#include <functional>

#include "cpu/settings.hpp"
#include "cpu/workspace.hpp"

namespace srt::cpu {

using RowWork = std::function<void(Workspace& workspace, u32 row)>;

/// Runs `work` once for each row, in IEEE arithmetic. `tokens` is about how many a row reads.
/// No thread outlives the call, so a fork has none to lose.
void spread_rows(const Settings& settings, u32 rows, u64 tokens, const RowWork& work);

template <class Work>
void for_each_row(const Settings& settings, u32 rows, u64 tokens, const Work& work) {
  // A std::function of a reference never allocates.
  spread_rows(settings, rows, tokens, std::cref(work));
}

}  // namespace srt::cpu
