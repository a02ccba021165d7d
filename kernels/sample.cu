// Logits to token ids. One cluster of blocks makes one draw.
#include "report/reporter.cuh"

namespace srt {
namespace {

using namespace report;

struct Policy {
  static constexpr u32 kResidentBlocks = kShape.resident_blocks(__CUDA_ARCH__ / 10);
  static constexpr bool kKeepsCut = kReports;
  static constexpr bool kKeepsTileMaxima = kNeedsTileMaxima;
};

struct Storage {
  RowStorage row;
  DescribedTiles described;
  union {
    ScratchStorage scratch;  ///< Until the token is chosen.
    ReportScratch<> report;  ///< From then on.
  };
};
static_assert(sizeof(Storage) <= kShape.declared_bytes());

}  // namespace

extern "C" __global__ void __launch_bounds__(kThreads, Policy::kResidentBlocks)
    sampling_rt_sample(const __grid_constant__ SampleParams params) {
  Storage& s = ptx::dynamic_shared<Storage>();
  const Sampler<Policy> sampler(s.row, s.scratch);
  const Reporter<Policy> reporter(sampler, s.row, s.described, params);
  const u32 output = cluster::index();
  const u32 index = params.draws == 1 ? output : output / params.draws;
  const u32 draw = output - index * params.draws;

  sampler.set_random([&] { return params.random(index, draw); });
  const Row row = sampler.begin(params, index);
  const Scan scan = reporter.scan(row);
  let_next_kernel_start_unless_crowded();
  const u32 token = sampler.choose(row, scan, reporter.wanted(params.draw_version));

  if (cluster::rank() == 0 && threadIdx.x == 0) params.write_token(index, draw, token);
  if (cluster::rank() == 0 && threadIdx.x == warp::kLanes && draw == 0)
    params.report(index, sampler.status(scan.max));
  reporter.write(s.report, output, row, scan.max, token);
  cluster::leave();
}

}  // namespace srt
