// Logits to token ids. One cluster of blocks makes one draw.
#include "sampler/logprobs.cuh"
#include "sampler/sampler.cuh"

namespace srt {
namespace {

using namespace sampler;

constexpr bool kRawLogprobs = Config::kLogprobs == Logprobs::raw;

struct Policy {
  static constexpr u32 kResidentBlocks = kShape.resident_blocks(__CUDA_ARCH__ / 10, kRawLogprobs);
  static constexpr bool kKeepsCut = Config::kLogprobs != Logprobs::none;
  static constexpr bool kKeepsTileMaxima = Config::kLogprobs == Logprobs::processed;
};

struct Storage {
  RowStorage row;
  TileSummary raw_tiles[kRawLogprobs ? kTiles : 1];  ///< By slot.
  union {
    ScratchStorage scratch;                     ///< Until the token is chosen.
    LogprobWriter<Config::kLogprobs> logprobs;  ///< From then on.
  };
};
static_assert(sizeof(Storage) <= kShape.declared_bytes(kRawLogprobs));

}  // namespace

extern "C" __global__ void __launch_bounds__(kThreads, Policy::kResidentBlocks)
    sampling_rt_sample(const __grid_constant__ SampleParams params) {
  Storage& s = ptx::dynamic_shared<Storage>();
  const Sampler<Policy> sampler(s.row, s.scratch);
  const u32 output = cluster::index();
  const u32 index = params.draws == 1 ? output : output / params.draws;
  const u32 draw = output - index * params.draws;

  sampler.set_random([&] { return params.random(index, draw); });
  const Row row = sampler.begin(params, index);
  const bool sums_twice = kRawLogprobs && params.logprobs.wanted() && !sampler.sums_raw_row();
  const auto summarize_stored = [&](u32 slot, const auto& stored) {
    if (sums_twice) summarize_raw<Config::kInput>(stored, s.raw_tiles[slot]);
  };
  const Scan scan = sampler.scan(row, summarize_stored, [](u32, u32) {});
  let_next_kernel_start_unless_crowded();
  const bool needs_cut = Config::kLogprobs == Logprobs::processed && params.logprobs.wanted();
  const u32 token = sampler.choose(row, scan, {params.draw_version, needs_cut});

  if (cluster::rank() == 0 && threadIdx.x == 0) params.write_token(index, draw, token);
  if (cluster::rank() == 0 && threadIdx.x == warp::kLanes && draw == 0)
    params.report(index, sampler.status(scan.max));
  const auto write_logprobs = [&](auto described, const TileSummary* tiles) {
    if (!params.logprobs.wanted()) return;
    s.logprobs.write(params, output, described, tiles, token, scan.max == -infinity(), s.row.kept,
                     [&] { return sampler.distribution(scan.max); });
  };
  if constexpr (kRawLogprobs) write_logprobs(row.raw(), sums_twice ? s.raw_tiles : s.row.tiles);
  if constexpr (Config::kLogprobs == Logprobs::processed) write_logprobs(row, s.row.tiles);
  cluster::leave();
}

}  // namespace srt
