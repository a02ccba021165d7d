// Captures the sampling of a decode step in a CUDA graph, and replays it as the position advances.
// Usage: decode_graph examples/data/smollm2.safetensors
#include <cuda.h>

#include <array>
#include <iostream>
#include <sampling_rt/sampling_rt.hpp>
#include <vector>

#include "recording.h"

namespace {

void check(CUresult result) {
  if (result != CUDA_SUCCESS) throw std::runtime_error("CUDA error " + std::to_string(result));
}

template <class T>
struct DeviceArray {
  explicit DeviceArray(size_t count) { check(cuMemAlloc(&address, count * sizeof(T))); }
  DeviceArray(const DeviceArray&) = delete;
  ~DeviceArray() { cuMemFree(address); }
  [[nodiscard]] T* get() const { return reinterpret_cast<T*>(address); }
  CUdeviceptr address = 0;
};

void decode(const std::vector<uint16_t>& recorded) {
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxSetCurrent(context));
  check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  const DeviceArray<uint16_t> logits(recorded.size());
  const DeviceArray<int32_t> tokens(ROWS);
  const DeviceArray<int32_t> position(1);
  check(cuMemcpyHtoDAsync(logits.address, recorded.data(), recorded.size() * 2, stream));

  // At start-up: the only call that can compile.
  const sampling_rt::Runtime runtime;
  const sampling_rt::Kernel sampler = runtime.kernel({SAMPLING_RT_BF16, VOCAB, 50});

  sampling_rt::SampleArgs args;
  args.logits = logits.get();
  args.batch = ROWS;
  args.tokens = tokens.get();
  args.temperature = 0.8F;
  args.top_k = 50;
  args.top_p = 0.9F;
  args.seed = 1;
  args.positions = sampling_rt::single(position.get());  // Read on each replay, so each draws anew.

  CUgraph graph = nullptr;
  CUgraphExec step = nullptr;
  check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  sampler.sample(args, stream);  // An engine captures its model's forward pass ahead of this.
  check(cuStreamEndCapture(stream, &graph));
  check(cuGraphInstantiateWithFlags(&step, graph, 0));

  for (unsigned i = 0; i < 4; ++i) {
    std::array<int32_t, ROWS> drawn{};
    check(cuMemsetD32Async(position.address, i, 1, stream));
    check(cuGraphLaunch(step, stream));
    check(cuMemcpyDtoHAsync(drawn.data(), tokens.address, sizeof drawn, stream));
    check(cuStreamSynchronize(stream));
    for (int row = 0; row < ROWS; ++row) std::cout << drawn[row] << (row + 1 < ROWS ? ' ' : '\n');
  }
  std::cout << "built " << runtime.stats().built << ", reused " << runtime.stats().reused_from_disk
            << '\n';
  check(cuGraphExecDestroy(step));
  check(cuGraphDestroy(graph));
  check(cuStreamDestroy(stream));
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<uint16_t> recorded(size_t{ROWS} * VOCAB);
  if (argc != 2) throw std::invalid_argument("usage: decode_graph RECORDING");
  if (read_recording(argv[1], recorded.data()) == 0) return 2;
  decode(recorded);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
