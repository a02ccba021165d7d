// Writes out the distribution that `sample` would draw from. One cluster of blocks takes a row.
#include "sampler/row_writer.cuh"
#include "sampler/sampler.cuh"

namespace srt {
namespace {

using namespace sampler;

struct Policy {
  static constexpr u32 kResidentBlocks = kShape.resident_blocks(__CUDA_ARCH__ / 10);
  static constexpr bool kKeepsCut = true;
  static constexpr bool kKeepsTileMaxima = false;
};

struct Storage {
  RowStorage row;
  ScratchStorage scratch;
};
static_assert(sizeof(Storage) <= kShape.storage_bytes());

template <Dtype kType>
void write_row(RowWriter<kType> output, Distribution<Weigher> distribution, Row row,
               const RowStorage& s) {
  const auto result = [&](float x, u32 token) {
    return distribution.as(Config::kOutput, x, token, largest_of(kType));
  };
  if (s.listed == 0) return output.write_all(s.rest_of(row), result);

  // The candidates include every kept token, so the row is not read again.
  output.fill(Config::kOutput == FilterOutput::probs ? 0 : -infinity());
  __syncthreads();
#pragma unroll 1
  for (u32 i = threadIdx.x; i < s.listed; i += kThreads) {
    const Key key = s.candidates.keys()[i];
    if (s.keeps(key) && block_owns(index_of(key)))
      output.write(index_of(key), result(value_of(key), index_of(key)));
  }
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kThreads, Policy::kResidentBlocks)
    sampling_rt_filter(const __grid_constant__ FilterParams params) {
  Storage& s = ptx::dynamic_shared<Storage>();
  const Sampler<Policy> sampler(s.row, s.scratch);
  const u32 index = cluster::index();

  const Row row = sampler.begin(params, index);
  const Scan scan = sampler.scan(row);
  let_next_kernel_start_unless_crowded();
  sampler.choose(row, scan, {0, true});

  if (cluster::rank() == 0 && threadIdx.x == 0) params.report(index, sampler.status(scan.max));
  if (kDtype == Dtype::f32 || params.f32_out) {
    write_row<Dtype::f32>({params.out, index * params.out_stride}, sampler.distribution(scan.max),
                          row, s.row);
  } else {
    write_row<kDtype>({params.out, index * params.out_stride}, sampler.distribution(scan.max), row,
                      s.row);
  }
  cluster::leave();
}

}  // namespace srt
