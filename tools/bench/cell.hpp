// Timing one piece of work at one size, and checking the tokens that were timed.
#pragma once

#include "tools/bench/inputs.hpp"
#include "tools/bench/timer.hpp"

namespace srt::bench {

struct Cell {
  const Work& work;
  const DeviceRows& rows;
  std::int64_t batch;
  bool deterministic;
  std::int64_t blocks_per_row;
};

sampling_rt::Spec spec_for(const Work& work, Dtype dtype, std::int64_t vocab, bool deterministic);

/// Microseconds per call. Throws if a token is wrong.
double measure(const sampling_rt::Runtime& runtime, const Timer& timer, const Cell& cell);

}  // namespace srt::bench
