#include "ops/arguments.hpp"

#include <bit>

#include "common/error.hpp"

namespace srt::ops {

void check_route(const Kernel& kernel, Route route, CUstream stream) {
  const std::int64_t blocks_per_row = route.blocks_per_row;
  if (!kernel.gpu) {
    if (stream != nullptr) reject("stream", fmt::ptr(stream), "null for a CPU kernel");
    if (blocks_per_row != 0) reject("blocks_per_row", blocks_per_row, "0 for a CPU kernel");
    return;
  }
  const u32 largest = kernel.gpu->capacity.largest_cluster;
  if (blocks_per_row < 0 || blocks_per_row > largest ||
      std::popcount(static_cast<u64>(blocks_per_row)) > 1) {
    reject("blocks_per_row", blocks_per_row,
           fmt::format("0 or a power of two up to {} on this GPU", largest));
  }
}

void check_pointer(std::string_view field, const void* pointer, std::size_t alignment) {
  if (reinterpret_cast<std::uintptr_t>(pointer) % alignment != 0)
    reject(field, pointer, fmt::format("aligned to its {}-byte elements", alignment));
}

void check_required(std::string_view field, const void* pointer, std::size_t alignment) {
  if (pointer == nullptr) reject(field, "null", "set");
  check_pointer(field, pointer, alignment);
}

}  // namespace srt::ops
