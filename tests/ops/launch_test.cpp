// Launching on device memory: streams, graphs, contexts and large offsets.
#include <algorithm>

#include "common/parallel.hpp"
#include "ops/plan.hpp"
#include "tests/support/rows.hpp"
#include "tests/support/specs.hpp"
#include "tools/common/gpu.hpp"

namespace srt::test {
namespace {

using driver::DeviceMemory;

constexpr std::size_t kVocab = 50257;

/// Rows of every kind with parameters of every kind, on the host and in the current context.
struct Batch {
  static constexpr std::size_t kRows = kRowKinds;

  Random random{11};
  Logits logits = varied_rows(kRows, kVocab, Dtype::bf16, random);
  VariedParameters parameters{kRows, kVocab, random};
  DeviceMemory rows = on_device(logits.data);
  DeviceMemory temperatures = on_device(parameters.temperatures);
  DeviceMemory top_ks = on_device(parameters.top_ks);
  DeviceMemory top_ps = on_device(parameters.top_ps);
  DeviceMemory min_ps = on_device(parameters.min_ps);
  DeviceMemory seeds = on_device(parameters.seeds);

  [[nodiscard]] SampleArgs args(std::int32_t* tokens, std::uint64_t position = 0) const {
    SampleArgs args = args_of({.position = position});
    args.logits = rows.get();
    args.batch = kRows;
    args.tokens = tokens;
    args.temperatures = per_row(temperatures.get<float>());
    args.top_ks = per_row(top_ks.get<std::int32_t>());
    args.top_ps = per_row(top_ps.get<float>());
    args.min_ps = per_row(min_ps.get<float>());
    args.seeds = per_row(seeds.get<std::uint64_t>());
    return args;
  }

  /// The CPU's tokens at positions 0 up to `positions`, a position at a time.
  [[nodiscard]] Ids expected(std::size_t positions = 1) const {
    SampleArgs args = parameters.args();
    args.positions = {};
    args.draws = static_cast<std::int64_t>(positions);
    const Ids by_row = sample(kCpu, logits, args).tokens;
    Ids by_position(by_row.size());
    for (std::size_t i = 0; i < by_row.size(); ++i)
      by_position[i % positions * kRows + i / positions] = by_row[i];
    return by_position;
  }
};

TEST_CASE("gpu: a graph replayed as the position advances gives the eager tokens", "[gpu]") {
  constexpr std::size_t kSteps = 20;
  const std::vector<Route> routes = gpu_routes();
  const Batch batch;
  const Ids expected = batch.expected(kSteps);
  const tools::Stream stream;
  const DeviceMemory position(sizeof(std::uint64_t));
  const DeviceMemory tokens = on_device(Ids(Batch::kRows, -1));
  for (const auto mode : {CU_STREAM_CAPTURE_MODE_GLOBAL, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
                          CU_STREAM_CAPTURE_MODE_RELAXED}) {
    for (const Route route : routes) {
      SampleArgs args = batch.args(tokens.get<std::int32_t>());
      args.positions = sampling_rt::single(position.get<std::uint64_t>());
      args.blocks_per_row = route.blocks_per_row;
      const sampling_rt::Runtime fresh;  // So that the kernel is even loaded during the capture.
      const tools::Graph graph(
          stream, [&] { fresh.kernel(spec_of(batch.logits)).sample(args, stream.get()); }, mode);
      Ids replayed;
      for (std::uint64_t step = 0; step < kSteps; ++step) {
        position.upload(&step, sizeof step);
        graph.replay(stream);
        stream.wait();
        std::ranges::copy(from_device(tokens, Batch::kRows), std::back_inserter(replayed));
      }
      CHECK(replayed == expected);
    }
  }
}

TEST_CASE("gpu: two threads launching on two streams give the serial tokens", "[gpu]") {
  constexpr std::size_t kRounds = 4000;
  const std::vector<Route> routes = gpu_routes();
  const driver::Context& context = require_gpu();
  const Batch batch;
  const sampling_rt::Kernel kernel = runtime().kernel(spec_of(batch.logits));
  std::array<Ids, 2> results;
  const auto launch_all = [&](std::size_t thread) {
    const driver::ContextScope scope(context);
    const tools::Stream stream;
    const DeviceMemory tokens = on_device(Ids(kRounds * Batch::kRows, -1));
    for (std::size_t round = 0; round < kRounds; ++round) {
      SampleArgs args = batch.args(tokens.get<std::int32_t>() + round * Batch::kRows, round);
      args.blocks_per_row = routes[(round + thread) % routes.size()].blocks_per_row;
      kernel.sample(args, stream.get());
    }
    stream.wait();
    results.at(thread) = from_device(tokens, kRounds * Batch::kRows);
  };
  parallel_for(2, launch_all, 2);
  const Ids expected = batch.expected(kRounds);
  CHECK((results[0] == expected));
  CHECK((results[1] == expected));
}

TEST_CASE("gpu: rows 2^31 elements apart behind a misaligned pointer are read rightly", "[gpu]") {
  constexpr std::size_t kStride = std::size_t{1} << 31;
  const std::vector<Route> routes = gpu_routes();
  const Batch batch;
  const std::size_t row_bytes = batch.logits.row_bytes();
  const DeviceMemory rows((2 * kStride + 1) * 2 + row_bytes);
  for (std::size_t row = 0; row < 3; ++row)
    rows.upload(&batch.logits.data[row * row_bytes], row_bytes, (row * kStride + 1) * 2);
  Ids expected = batch.expected();
  expected.resize(3);
  for (const Route route : routes) {
    const DeviceMemory tokens = on_device(Ids(3, -1));
    SampleArgs args = batch.args(tokens.get<std::int32_t>());
    args.logits = rows.get<std::uint16_t>() + 1;
    args.batch = 3;
    args.row_stride = kStride;
    args.blocks_per_row = route.blocks_per_row;
    runtime().kernel(spec_of(batch.logits)).sample(args);
    CHECK(from_device(tokens, 3) == expected);
  }
}

TEST_CASE("gpu: a grid of over 2^24 blocks makes every draw", "[gpu]") {
  require_gpu();
  const Logits logits = Logits::of(std::vector<float>{1, 1, 1, 1}, 4, Dtype::f32);
  const SampleArgs args = args_of({.draws = (1 << 24) + 1000});
  CHECK((sample(kGpu, logits, args) == sample(kCpu, logits, args)));
}

TEST_CASE("gpu: a launch writes its tokens and nothing else", "[gpu]") {
  require_gpu();
  const Batch batch;
  const DeviceMemory tokens = on_device(Ids(Batch::kRows + 2, -7));
  runtime().kernel(spec_of(batch.logits)).sample(batch.args(tokens.get<std::int32_t>() + 1));
  Ids expected = batch.expected();
  expected.insert(expected.begin(), -7);
  expected.push_back(-7);
  CHECK(from_device(tokens, Batch::kRows + 2) == expected);
  std::vector<char> logits(batch.logits.data.size());
  batch.rows.download(logits.data(), logits.size());
  CHECK((logits == batch.logits.data));
}

TEST_CASE("gpu: one runtime serves two contexts from one module", "[gpu]") {
  const driver::Context& primary = require_gpu();
  CUcontext second = nullptr;
#if CUDA_VERSION >= 13000
  SRT_CUDA(cuCtxCreate, &second, nullptr, 0, primary.device().handle);
#else
  SRT_CUDA(cuCtxCreate, &second, 0, primary.device().handle);
#endif
  const driver::Owned<CUcontext> owner(second, SRT_CUDA_FUNCTION(cuCtxDestroy));
  const sampling_rt::Runtime fresh;
  for (CUcontext context : {second, primary.handle(), second}) {
    SRT_CUDA(cuCtxSetCurrent, context);
    const Batch batch;
    const DeviceMemory tokens = on_device(Ids(Batch::kRows, -1));
    fresh.kernel(spec_of(batch.logits)).sample(batch.args(tokens.get<std::int32_t>()));
    CHECK(from_device(tokens, Batch::kRows) == batch.expected());
  }
  CHECK(fresh.stats().reused_from_memory == 2);
}

#if CUDA_VERSION >= 12040
TEST_CASE("gpu: a green context is planned for its own multiprocessors, and samples", "[gpu]") {
  const driver::Context& primary = require_gpu();
  const CUdevice device = primary.device().handle;
  CHECK(primary.multiprocessors() == primary.device().multiprocessors);
  CUdevResource whole{};
  CUdevResource part{};
  unsigned parts = 1;
  CUdevResourceDesc description = nullptr;
  CUgreenCtx green = nullptr;
  CUcontext context = nullptr;
  SRT_CUDA(cuDeviceGetDevResource, device, &whole, CU_DEV_RESOURCE_TYPE_SM);
  SRT_CUDA(cuDevSmResourceSplitByCount, &part, &parts, &whole, nullptr, 0, 16);
  SRT_CUDA(cuDevResourceGenerateDesc, &description, &part, 1);
  SRT_CUDA(cuGreenCtxCreate, &green, description, device, CU_GREEN_CTX_DEFAULT_STREAM);
  const driver::Owned<CUgreenCtx> owner(green, SRT_CUDA_FUNCTION(cuGreenCtxDestroy));
  SRT_CUDA(cuCtxFromGreenCtx, &context, green);
  SRT_CUDA(cuCtxSetCurrent, context);
  CHECK(driver::Context::current().multiprocessors() == static_cast<int>(part.sm.smCount));
  CHECK(driver::Context::current().id() != primary.id());

  const sampling_rt::Runtime fresh;
  const Batch batch;
  const DeviceMemory tokens = on_device(Ids(Batch::kRows, -1));
  SampleArgs args = batch.args(tokens.get<std::int32_t>());
  for (const std::size_t rows : {std::size_t{1}, Batch::kRows}) {
    args.batch = static_cast<std::int64_t>(rows);
    fresh.kernel(spec_of(batch.logits)).sample(args);
    Ids expected = batch.expected();
    expected.resize(rows);
    CHECK(from_device(tokens, rows) == expected);
  }
}
#endif

void check_that_routes_are_refused(sampling_rt::Kernel kernel) {
  SampleArgs args;
  for (const std::int64_t blocks : {-1, 3, 32}) {
    args.blocks_per_row = blocks;
    CHECK_REFUSES(kernel.sample(args), "blocks_per_row is " + std::to_string(blocks));
  }
}

TEST_CASE("emulated: a route that is not there is refused", "[emulated]") {
  check_that_routes_are_refused(emulated_routes()[0].kernel({SAMPLING_RT_F32, 4, 1}));
}

TEST_CASE("gpu: a device or a route that is not there is refused", "[gpu]") {
  require_gpu();
  const sampling_rt::Spec spec(SAMPLING_RT_F32, 4, 1);
  check_that_routes_are_refused(runtime().kernel(spec));
  CHECK_REFUSES(runtime().kernel(spec, 1000), "device is 1000");
  SRT_CUDA(cuCtxSetCurrent, nullptr);
  CHECK_REFUSES(runtime().kernel(spec), "no CUDA context is current");
}

TEST_CASE("a launch plan is a power of two that the GPU allows and that shrinks with the batch") {
  for (const std::int64_t vocab : {1, 4096, 32000, 151936, 1 << 22}) {
    const Spec spec = sample_spec(Dtype::bf16, vocab, 50, true, false, "hf");
    for (const ops::Capacity capacity : {ops::Capacity{108, 1}, {132, 16}, {20, 8}}) {
      u32 previous = capacity.largest_cluster;
      for (u32 outputs = 1; outputs < 2000; ++outputs) {
        const u32 blocks = ops::plan_blocks_per_row(spec, {}, outputs, capacity);
        REQUIRE((std::has_single_bit(blocks) && blocks <= previous));
        previous = blocks;
      }
      CHECK(previous == 1);
      CHECK((ops::plan_blocks_per_row(spec, {}, 1, capacity) > 1) ==
            (vocab > 4096 && capacity.largest_cluster > 1));
    }
  }
}

}  // namespace
}  // namespace srt::test
