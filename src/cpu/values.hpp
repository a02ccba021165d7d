// The values of a row as they are ranked.
#pragma once

#include <vector>

#include "core/bans.hpp"
#include "core/options.hpp"

namespace srt::cpu {

struct RowValues {
  /// Reads `vocab` elements from `offset` on, and applies the mask, the edits and the bans.
  RowValues(Dtype dtype, Values kind, const void* rows, u64 offset, u32 vocab,
            const Preparation& preparation = Preparation::none(), const Bans& bans = {});

  Values kind;
  std::vector<float> values;  ///< With -inf for what is masked or NaN.
  float max = -infinity();
  u32 first_token = 0;  ///< That holds `max`.
  u32 status = 0;       ///< Only kStatusNan and kStatusBadId.
};

}  // namespace srt::cpu
