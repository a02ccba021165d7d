// Runs the threads of one cluster of blocks.
#pragma once

#include <cstdint>
#include <string>

namespace srt::emulator {

struct Launch {
  void (*kernel)(const void* params);
  const void* params;
  unsigned blocks;
  unsigned cluster_size;
  unsigned threads;
  unsigned shared_bytes;
};

/// Returns what went wrong, or nothing. One cluster runs at a time, in the order that `seed` gives.
std::string run_cluster(const Launch& launch, unsigned first_block, std::uint64_t seed);

}  // namespace srt::emulator
