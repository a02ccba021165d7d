// The arguments of one `score` call, as the kernel and the CPU back end receive them.
#pragma once

#include "core/report_params.hpp"

namespace srt {

constexpr u32 kMostScored = 128;

/// A row has a logprob and a rank for each of its scored tokens, and one of every other output.
struct ScoreParams : ReportParams {
  Table scored;
  const float* logprob_gradient;  ///< These three may be null.
  const float* entropy_gradient;
  void* gradient;       ///< It has the dtype of the logits.
  u64 gradient_stride;  ///< In elements.

  [[nodiscard]] u32 scored_output(u32 row, u32 place) const { return row * scored.width + place; }
};

}  // namespace srt
