#include "tools/bench/timer.hpp"

#include <algorithm>

#include "core/scalar.hpp"

namespace srt::bench {
namespace {

constexpr unsigned kReadThreads = 512;
constexpr std::size_t kEvictionBytes = 128'000'000;

struct ReadArguments {
  const void* vectors;
  std::size_t count;
  void* sink;
};

constexpr const char* kReadSource = R"(
struct ReadArguments { const uint4* vectors; unsigned long long count; unsigned* sink; };

extern "C" __global__ void __launch_bounds__(512, 4) read_only(ReadArguments arguments) {
  const unsigned long long step = gridDim.x * blockDim.x;
  unsigned seen = 0;
  for (auto i = blockIdx.x * blockDim.x + threadIdx.x + 0ULL; i < arguments.count; i += 4 * step) {
    uint4 loaded[4] = {};
    for (int j = 0; j < 4; ++j) {
      if (i + j * step < arguments.count) loaded[j] = __ldg(arguments.vectors + i + j * step);
    }
    for (const uint4 vector : loaded) seen ^= vector.x ^ vector.y ^ vector.z ^ vector.w;
  }
  if (seen == 0x9e3779b9) *arguments.sink = seen;  // So that the loads cannot be left out.
}
)";

driver::Owned<CUevent> make_event() {
  CUevent event = nullptr;
  SRT_CUDA(cuEventCreate, &event, CU_EVENT_DEFAULT);
  return {event, SRT_CUDA_FUNCTION(cuEventDestroy)};
}

}  // namespace

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

Timer::Timer(const driver::Device& device)
    : multiprocessors_(static_cast<unsigned>(device.multiprocessors)),
      read_(tools::function_from(kReadSource, "read_only", device.arch)),
      eviction_(kEvictionBytes) {}

double Timer::time(std::int64_t calls, const std::function<void(std::int64_t)>& enqueue) const {
  const tools::Graph graph(stream_, [&] {
    for (std::int64_t call = 0; call < calls; ++call) enqueue(call);
  });
  graph.replay(stream_);  // The first replay also uploads the graph.
  const auto start = make_event();
  const auto stop = make_event();
  std::vector<double> times(7);
  for (double& time : times) {
    enqueue_read(eviction_.get<char>(), kEvictionBytes, 4);
    SRT_CUDA(cuEventRecord, start.get(), stream_.get());
    graph.replay(stream_);
    SRT_CUDA(cuEventRecord, stop.get(), stream_.get());
    stream_.wait();
    float milliseconds = 0;
    SRT_CUDA(cuEventElapsedTime, &milliseconds, start.get(), stop.get());
    time = 1e3 * milliseconds / static_cast<double>(calls);
  }
  return median(times);
}

double Timer::time_reading(const char* first, std::size_t bytes, std::int64_t calls) const {
  const auto with = [&](unsigned loads_per_thread) {
    return time(calls, [&](std::int64_t call) {
      enqueue_read(first + static_cast<std::size_t>(call) * bytes / 16 * 16, bytes,
                   loads_per_thread);
    });
  };
  return std::min(with(1), with(4));  // A small input may be faster spread over more blocks.
}

double Timer::time_reading(std::size_t bytes, std::int64_t calls) const {
  const driver::DeviceMemory memory(static_cast<std::size_t>(calls) * bytes);
  return time_reading(memory.get<char>(), bytes, calls);
}

void Timer::launch_bare() const { enqueue_read(nullptr, 0, 1); }

void Timer::enqueue_read(const char* first, std::size_t bytes, unsigned loads_per_thread) const {
  const ReadArguments arguments{first, bytes / 16, eviction_.get()};
  const auto wanted =
      divide_up<std::size_t>(arguments.count, std::size_t{kReadThreads} * loads_per_thread);
  const auto blocks =
      static_cast<unsigned>(std::clamp<std::size_t>(wanted, 1, std::size_t{4} * multiprocessors_));
  read_.launch({blocks, kReadThreads}, stream_.get(), &arguments);
}

}  // namespace srt::bench
