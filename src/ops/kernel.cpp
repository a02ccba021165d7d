#include "ops/kernel.hpp"

#include <bit>

#include "common/error.hpp"
#include "core/target.hpp"

namespace srt::ops {

void check_supported(const driver::Device& device) {
  if (device.arch >= kOldestArch) return;
  fail(Fault::unavailable, "the {} is {}, and the kernels need {} or newer", device.name,
       arch_name(device.arch), arch_name(kOldestArch));
}

OnGpu load(const driver::Context& context, const Spec& spec, int arch, std::string_view cubin) {
  const std::string name = fmt::format("sampling_rt_{}", name_of(spec.op));
  // The table of edits takes what there is. Past this size it would leave too little of L1.
  constexpr u32 kMostWithEdits = 195 * 1024;
  const u32 shared_bytes =
      spec.has_edits() ? lesser(most_block_shared_bytes(context.device().arch), kMostWithEdits)
                       : spec.shared_bytes(arch);
  driver::Function function(cubin, name.c_str(), shared_bytes);
  Capacity capacity{static_cast<u32>(context.multiprocessors()),
                    function.largest_cluster(kThreads, kMaxBlocksPerRow)};
  std::optional<driver::Function> for_short_rows;
  if (spec.op == Op::topk) {
    capacity.largest_cluster = for_short_rows.emplace(function, "sampling_rt_topk_short")
                                   .largest_cluster(kThreads, capacity.largest_cluster);
  }
  const bool captures_early_starts = driver::version() >= 12030;
  return {context,
          std::move(function),
          std::move(for_short_rows),
          capacity,
          arch >= 90 && captures_early_starts,
          arch,
          {kThreads, shared_bytes}};
}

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

u32 split_rows(u32 rows, u32 most_blocks, Capacity capacity) {
  // Tuned on an H100. A row is split while each block has a multiprocessor to itself. Larger
  // clusters pack unevenly into the chip, so they get three quarters of it.
  u32 blocks = capacity.largest_cluster;
  const auto pays = [&] {
    const u32 room = blocks > 2 ? capacity.multiprocessors * 3 / 4 : capacity.multiprocessors;
    return blocks * rows <= room && blocks <= most_blocks;
  };
  while (blocks > 1 && !pays()) blocks /= 2;
  return blocks;
}

}  // namespace srt::ops
