#include "ops/kernel.hpp"

#include <fmt/format.h>

namespace srt::ops {

OnGpu load(const driver::Context& context, const Spec& spec, std::string_view cubin) {
  const driver::Device& device = context.device();
  const u32 shared_bytes = spec.op == Op::topk
                               ? TopKShape{spec.vocab, spec.k, device.arch}.shared_bytes()
                               : spec.shape().shared_bytes();
  const std::string name = fmt::format("sampling_rt_{}", name_of(spec.op));
  driver::Function function(cubin, name.c_str(), shared_bytes);
  const Capacity capacity{static_cast<u32>(device.multiprocessors),
                          function.largest_cluster(kThreads, kMaxBlocksPerRow)};
  const bool captures_early_starts = driver::version() >= 12030;
  return {context, std::move(function), capacity, device.arch >= 90 && captures_early_starts};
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
