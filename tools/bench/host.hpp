// The costs that are not kernel time.
#pragma once

#include <string>
#include <vector>

#include "tools/bench/timer.hpp"

namespace srt::bench {

struct Cost {
  std::string name;
  double value;
  double limit;
  double goal;
  std::string unit;
};

/// The context of GPU `ordinal` is current.
std::vector<Cost> measure_host_costs(const Timer& timer, int ordinal);

/// Milliseconds from no runtime to a launchable kernel, out of a warm cache. It is run in a process
/// of its own, so that nothing but the context is there already.
double time_disk_hit(const std::string& cache_dir);

}  // namespace srt::bench
