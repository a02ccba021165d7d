// Kernels start early, and must still see all that the kernel before them writes.
#include "tests/support/speculation.hpp"
#include "tools/common/gpu.hpp"

namespace srt::test {
namespace {

using driver::DeviceMemory;

struct Copy {
  const void* from;
  void* to;
  std::size_t words;
};

/// Lets the next kernel start at once, and writes half a millisecond later.
constexpr const char* kLateCopy = R"(
struct Copy { const unsigned* from; unsigned* to; unsigned long long words; };

extern "C" __global__ void late_copy(Copy copy) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
  for (const long long start = clock64(); clock64() - start < 1000000;) {}
  for (auto i = threadIdx.x; i < copy.words; i += blockDim.x) copy.to[i] = copy.from[i];
}
)";

constexpr std::int64_t kInputColumns = 20000;
constexpr std::size_t kInputRows = 4;
constexpr std::size_t kOutputs = kInputRows * kInputColumns;

/// Enough for any operation, in one allocation.
struct Inputs {
  std::array<float, kOutputs> logits;
  std::array<float, kInputRows> temperatures;
  std::array<std::int32_t, kInputRows> ids;
};

using Enqueue = std::function<void(const Inputs*, std::int32_t* outputs, CUstream)>;

/// The outputs must be those of inputs that were there all along, and not those of zeros.
void check_waits(const Enqueue& enqueue) {
  const driver::Function late_copy =
      tools::function_from(kLateCopy, "late_copy", require_gpu().device().arch);
  std::vector<Inputs> host(1);
  const DeviceMemory zeros = on_device(host);
  for (std::size_t i = 0; i < kOutputs; ++i) host[0].logits[i] = static_cast<float>(i * 37 % 1009);
  host[0].temperatures.fill(30);
  host[0].ids.fill(9000);
  const DeviceMemory ready = on_device(host);

  const tools::Stream stream;
  const auto outputs_of = [&](const DeviceMemory& inputs, bool late, bool captured) {
    const DeviceMemory outputs = on_device(Ids(kOutputs, -7));
    const DeviceMemory written = on_device(std::vector<Inputs>(1));
    const auto both = [&] {
      const Copy copy{inputs.get(), written.get(), sizeof(Inputs) / 4};
      if (late) late_copy.launch({1, 256}, stream.get(), &copy);
      enqueue((late ? written : inputs).get<Inputs>(), outputs.get<std::int32_t>(), stream.get());
    };
    std::optional<tools::Graph> graph;
    captured ? graph.emplace(stream, both).replay(stream) : both();
    stream.wait();
    return from_device(outputs, kOutputs);
  };
  const Ids expected = outputs_of(ready, false, false);
  CHECK((outputs_of(zeros, false, false) != expected));
  for (const bool captured : {false, true}) CHECK((outputs_of(ready, true, captured) == expected));
}

SampleArgs sampling(const Inputs* inputs) {
  SampleArgs args = args_of({.top_p = 0.9F});
  args.logits = inputs->logits.data();
  args.batch = kInputRows;
  args.temperatures = per_row(inputs->temperatures.data());
  return args;
}

sampling_rt::Kernel kernel_for(sampling_rt_op op) {
  sampling_rt::Spec spec(SAMPLING_RT_F32, kInputColumns, 50);
  spec.op = op;
  if (op == SAMPLING_RT_OP_VERIFY) spec.rule = SAMPLING_RT_RULE_MATCH;
  return runtime().kernel(spec);
}

TEST_CASE("gpu: every operation waits for the kernel before it", "[gpu]") {
  check_waits([](const Inputs* inputs, std::int32_t* outputs, CUstream stream) {
    SampleArgs args = sampling(inputs);
    args.tokens = outputs;
    kernel_for(SAMPLING_RT_OP_SAMPLE).sample(args, stream);
  });
  check_waits([](const Inputs* inputs, std::int32_t* outputs, CUstream stream) {
    sampling_rt::FilterArgs args;
    args.out = outputs;
    kernel_for(SAMPLING_RT_OP_FILTER).filter(sampling(inputs), args, stream);
  });
  check_waits([](const Inputs* inputs, std::int32_t* outputs, CUstream stream) {
    SampleArgs target = sampling(inputs);
    target.batch = kInputRows / 2;
    target.tokens = outputs;
    VerifyArgs args;
    args.nodes = 2;
    args.draft_tokens = sampling_rt::lists(inputs->ids.data(), 1);
    kernel_for(SAMPLING_RT_OP_VERIFY).verify(target, args, stream);
  });
  check_waits([](const Inputs* inputs, std::int32_t* outputs, CUstream stream) {
    sampling_rt::TopKArgs args;
    args.scores = inputs->logits.data();
    args.batch = kInputRows;
    args.columns = kInputColumns;
    args.lengths = per_row(inputs->ids.data());
    args.indices = outputs;
    kernel_for(SAMPLING_RT_OP_TOPK).topk(args, stream);
  });
}

// A parameter in an array has a wait of its own, which could hide the lack of one for the row.
TEST_CASE("gpu: every operation waits for its rows when its parameters are scalars", "[gpu]") {
  const auto with_scalars = [](const Inputs* inputs) {
    SampleArgs args = sampling(inputs);
    args.temperatures = {};
    args.temperature = 30;
    return args;
  };
  check_waits([&](const Inputs* inputs, std::int32_t* outputs, CUstream stream) {
    SampleArgs args = with_scalars(inputs);
    args.tokens = outputs;
    kernel_for(SAMPLING_RT_OP_SAMPLE).sample(args, stream);
  });
  check_waits([&](const Inputs* inputs, std::int32_t* outputs, CUstream stream) {
    sampling_rt::Spec spec(SAMPLING_RT_F32, kInputColumns, 50);
    spec.bitmask = spec.penalties = 1;
    SampleArgs args = with_scalars(inputs);
    const auto* words = reinterpret_cast<const std::int32_t*>(inputs->logits.data());
    args.bitmask = sampling_rt::lists(words, kInputColumns / 32);
    args.output_tokens = sampling_rt::lists(inputs->ids.data(), 1);
    args.presence_penalty = -500;
    args.tokens = outputs;
    runtime().kernel(spec).sample(args, stream);
  });
  check_waits([&](const Inputs* inputs, std::int32_t* outputs, CUstream stream) {
    sampling_rt::FilterArgs args;
    args.out = outputs;
    kernel_for(SAMPLING_RT_OP_FILTER).filter(with_scalars(inputs), args, stream);
  });
  for (const std::int64_t columns : {std::int64_t{4096}, kInputColumns}) {
    check_waits([&](const Inputs* inputs, std::int32_t* outputs, CUstream stream) {
      sampling_rt::TopKArgs args;
      args.scores = inputs->logits.data();
      args.batch = kInputRows;
      args.columns = columns;
      args.indices = outputs;
      kernel_for(SAMPLING_RT_OP_TOPK).topk(args, stream);
    });
  }
}

#if CUDA_VERSION >= 13000
TEST_CASE("gpu: a launch starts early where it can, unless it is an ordinary one", "[gpu]") {
  const bool can = require_gpu().device().arch >= 90;
  const DeviceMemory inputs = on_device(std::vector<Inputs>(1));
  const DeviceMemory tokens = on_device(Ids(kInputRows));
  const tools::Stream stream;
  SampleArgs args = sampling(inputs.get<Inputs>());
  args.tokens = tokens.get();
  for (const int ordinary : {0, 1}) {
    args.ordinary_launch = ordinary;
    SRT_CUDA(cuStreamBeginCapture, stream.get(), CU_STREAM_CAPTURE_MODE_GLOBAL);
    for (int i = 0; i < 2; ++i) kernel_for(SAMPLING_RT_OP_SAMPLE).sample(args, stream.get());
    CUgraph captured = nullptr;
    SRT_CUDA(cuStreamEndCapture, stream.get(), &captured);
    const driver::Owned<CUgraph> graph(captured, SRT_CUDA_FUNCTION(cuGraphDestroy));
    CUgraphNode from = nullptr;
    CUgraphNode to = nullptr;
    CUgraphEdgeData edge{};
    std::size_t edges = 1;
    SRT_CUDA(cuGraphGetEdges, captured, &from, &to, &edge, &edges);
    REQUIRE(edges == 1);
    CHECK((edge.type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC) == (can && ordinary == 0));
  }
}
#endif

}  // namespace
}  // namespace srt::test
