// Whether a deterministic kernel gives the same tokens when it is asked in other ways.
#pragma once

#include "ops/sample.hpp"

namespace srt::audit {

// `drawn` is a call on host memory that has been run, with one seed for its batch.

bool replays(const ops::Kernel& kernel, const ops::Sample& drawn);

/// The whole batch again, with an array in the place of every scalar.
bool arrays_agree(const ops::Kernel& kernel, const ops::Sample& drawn);

/// Some rows again, each alone and with a scalar in the place of every array.
bool scalars_agree(const ops::Kernel& kernel, const ops::Sample& drawn);

}  // namespace srt::audit
