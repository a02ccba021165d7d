// Logits to token ids. One cluster of blocks makes one draw.
#include "shards/passes.cuh"

namespace srt {
namespace {

using namespace report;

struct Policy {
  static constexpr u32 kResidentBlocks = kShape.resident_blocks(__CUDA_ARCH__ / 10);
  static constexpr bool kKeepsCut = kReports || Config::kSharded;
  static constexpr bool kKeepsTileMaxima = kNeedsTileMaxima;
};

struct Storage {
  RowStorage row;
  DescribedTiles described;
  union {
    ScratchStorage scratch;  ///< Until the token is chosen.
    ReportScratch<> report;  ///< From then on, as is the next.
    shards::Nominator<> nominator;
  };
};
static_assert(sizeof(Storage) <= kShape.storage_bytes());

}  // namespace

extern "C" __global__ void __launch_bounds__(kThreads, Policy::kResidentBlocks)
    sampling_rt_sample(const __grid_constant__ shards::Argument<SampleParams>::Type params) {
  if (shards::spreads(params) || shards::settles(params)) return;
  Storage& s = ptx::dynamic_shared<Storage>();
  const Sampler<Policy> sampler(s.row, s.scratch);
  const Reporter<Policy> reporter(sampler, s.row, s.described, params);
  const u32 output = cluster::index() + shards::first_row(params) * params.draws;
  const u32 index = params.draws == 1 ? output : output / params.draws;
  const u32 draw = output - index * params.draws;

  sampler.set_random([&] { return params.random(index, draw); });
  shards::locate(params, index);
  const Row row = sampler.begin(
      params, index, [&](const Request& request) { return shards::adjusted(params, request); },
      draw);
  const Scan scan = reporter.scan(row);
  let_next_kernel_start_unless_crowded();
  const bool nominates = shards::nominates(params);
  const u32 token =
      sampler.choose(row, scan, nominates ? Wanted{0, true} : reporter.wanted(params.draw_version));
  if (nominates) {
    s.nominator.write(params, index, row, s.row, scan.max, sampler.status(scan.max));
    return cluster::leave();
  }

  if (cluster::rank() == 0 && threadIdx.x == 0) params.write_token(index, draw, token);
  if (cluster::rank() == 0 && threadIdx.x == warp::kLanes && draw == 0)
    params.report(index, sampler.status(scan.max));
  reporter.write(s.report, output, row, scan.max, token);
  cluster::leave();
}

}  // namespace srt
