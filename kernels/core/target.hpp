// What a GPU's multiprocessors hold, by architecture (90 for sm_90).
#pragma once

#include "core/scalar.hpp"

namespace srt {

/// The driver keeps this much shared memory for each block.
constexpr u32 kReservedSharedBytes = 1024;

constexpr u32 multiprocessor_shared_bytes(int arch) {
  return 1024 * (arch == 80 || arch == 87 ? 164 : arch >= 90 && arch < 120 ? 228 : 100);
}

constexpr u32 most_block_shared_bytes(int arch) {
  return multiprocessor_shared_bytes(arch) - kReservedSharedBytes;
}

/// How many blocks, up to `wanted`, fit on a multiprocessor. A kernel's registers are capped for
/// that many, since a cap for more would only make it spill.
constexpr u32 resident_blocks(int arch, u32 shared_bytes, u32 wanted) {
  return lesser(multiprocessor_shared_bytes(arch) / (shared_bytes + kReservedSharedBytes), wanted);
}

}  // namespace srt
