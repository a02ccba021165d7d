// What every operation but `topk` does with the arguments that define each row's distribution.
#pragma once

#include "ops/read_inputs.hpp"

namespace srt::ops {

/// How the logits are laid out, where that is not one row for each row of the batch.
struct Steps {
  u32 each = 1;         ///< Each row of the batch has this many, or if they are packed, up to that.
  bool packed = false;  ///< There are then `logits_rows`.
  bool have_positions = false;

  [[nodiscard]] u32 total(const DistributionParams& params) const {
    return packed ? params.logits_rows : params.batch * each;
  }
};

void convert_distribution(const Spec& spec, const SampleArgs& args, DistributionParams& params,
                          Steps steps = {});

/// Refuses invalid scalars and what the spec lacks, and lists the arrays. `logits` is their extent.
void check_distribution(const Spec& spec, DistributionParams& params, Extent logits, Arrays& arrays,
                        Steps steps = {});

/// The extent of logits that have one row for each of `logits_rows`.
Extent logits_extent(const Spec& spec, const DistributionParams& params);

}  // namespace srt::ops
