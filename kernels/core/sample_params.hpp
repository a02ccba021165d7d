// The arguments of `sample` and `filter`, as the kernels and the CPU back end receive them.
#pragma once

#include "core/report_params.hpp"

namespace srt {

struct SampleParams : ReportParams {
  void* tokens;
  u64 token_stride;  ///< From row to row, in elements.
  u32 draws;
  u32 draw_version;  ///< 1 or 2; see core/draw.hpp.

  using DistributionParams::random;
  [[nodiscard]] RandomSource random(u32 row, u32 draw) const { return random(Step::of(row, draw)); }

  void write_token(u32 row, u32 draw, u32 token) const {
    write_id(tokens, wide_tokens, row * token_stride + draw, token);
  }
};

struct FilterParams : DistributionParams {
  void* out;
  u64 out_stride;  ///< In elements.
  bool f32_out;    ///< Otherwise it has the dtype of the logits.
};

}  // namespace srt
