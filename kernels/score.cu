// The logprobs and ranks of given tokens, and their gradient. One cluster of blocks takes a row.
#include "core/gradient.hpp"
#include "report/scored.cuh"
#include "sampler/row_writer.cuh"
#include "shards/passes.cuh"

namespace srt {
namespace {

using namespace report;

struct Policy {
  static constexpr u32 kResidentBlocks = kShape.resident_blocks(__CUDA_ARCH__ / 10);
  static constexpr bool kKeepsCut = true;
  static constexpr bool kKeepsTileMaxima = kNeedsTileMaxima;
};

struct Storage {
  RowStorage row;
  DescribedTiles described;
  union {  // In turn.
    ScratchStorage scratch;
    ReportScratch<> report;
    ScoredTokens scored;
  };
};
static_assert(sizeof(Storage) <= kShape.storage_bytes());

/// For a whole warp.
u32 status_of(IdList tokens) {
  bool valid = true;
#pragma unroll 1
  for (u32 i = warp::lane(); i < tokens.size; i += warp::kLanes)
    valid = valid && static_cast<u32>(tokens[i]) + 1 <= kVocab;
  return __any_sync(warp::kAll, !valid) ? kStatusBadId : 0;
}

template <class AnyRow>
void write_gradient(const ScoreParams& params, u32 index, AnyRow row, const float* values,
                    const Description& description) {
  const Gradient<Weigher> gradient(params, index, values, description.distribution,
                                   description.entropy);
  const RowWriter<kDtype> output(params.gradient, index * params.gradient_stride);
  output.write_all(row, [&](float x, u32 token) { return gradient.at(x, token); });
  __syncthreads();
  if (threadIdx.x >= params.scored.width || values[threadIdx.x] == -infinity()) return;
  const u32 token = params.scored.ids(index)[threadIdx.x];
  if (block_owns(token)) output.write(token, gradient.at_scored(threadIdx.x));
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kThreads, Policy::kResidentBlocks)
    sampling_rt_score(const __grid_constant__ shards::Argument<ScoreParams>::Type params) {
  if (shards::spreads(params)) return;
  Storage& s = ptx::dynamic_shared<Storage>();
  const Sampler<Policy> sampler(s.row, s.scratch);
  const Reporter<Policy> reporter(sampler, s.row, s.described, params);
  const u32 index = cluster::index() + shards::first_row(params);

  shards::locate(params, index);
  const Row row =
      sampler.begin(params, index, [&](Request request) { return reporter.without_draw(request); });
  const IdList tokens = params.scored.ids(index);
  const u32 first = tokens.size == 1 ? warp::uniform(tokens[0]) : kNoToken;
  const Scan scan = reporter.scan(row);
  let_next_kernel_start_unless_crowded();
  if (kNeedsCut && reporter.needs_cut()) sampler.choose(row, scan, reporter.wanted(0));

  if (cluster::rank() == 0 && warp::index() == 1) {
    const u32 status = sampler.status(scan.max) | status_of(tokens);
    if (warp::lane() == 0) params.report(index, status);
    if (warp::lane() == 0 && tokens.size == 1 && first >= kVocab)
      params.write_without_token(index, first);
  }
  const auto finish = [&](const Description& description) {
    const bool ranks = tokens.size > 1;
    const bool has_gradient = Config::kGradient && params.gradient != nullptr;
    if (!ranks && !has_gradient) return;
    cluster::sync();
    const auto described = reporter.described(row);
    s.scored.load(tokens, described, description, scan.max == -infinity());
    if (ranks) s.scored.write(params, index, described, description);
    if constexpr (Config::kGradient) {
      if (has_gradient) write_gradient(params, index, described, s.scored.values(), description);
    }
  };
  reporter.write(s.report, index, row, scan.max, first < kVocab ? first : kNoToken, finish);
  cluster::leave();
}

}  // namespace srt
