// Logits to token ids. One cluster of blocks makes one draw.
#include "sample/logprobs.cuh"

namespace srt {

extern "C" __global__ void __launch_bounds__(kThreads, 2)
    sampling_rt_sample(const __grid_constant__ SampleParams params) {
  const u32 output = cluster::index();
  const u32 index = params.draws == 1 ? output : output / params.draws;
  const u32 draw = output - index * params.draws;
  const SourceRow source = params.source(index);
  const Row row(params.logits, source.index * params.row_stride);

  if (threadIdx.x == warp::kLanes) shared().random = params.random(index, draw);
  begin(params, index, source, row);
  const Scan scan = scan_row(row, [](u32, u32) {});
  let_next_kernel_start_unless_crowded();
  const u32 token = choose(row, scan);

  if (cluster::rank() == 0 && threadIdx.x == 0) params.write_token(output, token);
  if (cluster::rank() == 0 && threadIdx.x == warp::kLanes && draw == 0)
    params.report(index, status_of(scan.top));
  if constexpr (Config::kLogprobs == Logprobs::raw) {
    write_logprobs(params, output, row.raw(), shared().second_tiles, token, scan.top);
  } else if constexpr (Config::kLogprobs == Logprobs::processed) {
    write_logprobs(params, output, row, shared().tiles, token, scan.top);
  }
  cluster::leave();
}

}  // namespace srt
