// The steps that read a row's history in order, as docs/stages.md defines them.
#pragma once

#include <vector>

#include "core/history.hpp"

namespace srt::audit {

/// The prompt, the output and the drafts, without padding.
struct Text {
  explicit Text(const History& history);

  std::vector<i32> ids;
  std::size_t prompt_size;
};

/// Applies DRY, and then the ban on repeated n-grams.
void lower_repeats(std::vector<double>& logits, const History& history);

}  // namespace srt::audit
