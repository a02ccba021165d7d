#include "tools/common/gpu.hpp"

#include <array>

#include "common/text.hpp"
#include "driver/nvrtc.hpp"

namespace srt::tools {

driver::Function function_from(const char* source, const char* name, int arch) {
  const std::array<driver::SourceFile, 1> files{{{std::string(name) + ".cu", source}}};
  const driver::Nvrtc nvrtc(environment("SAMPLING_RT_NVRTC"));
  return {nvrtc.compile(files, {"--std=c++17"}, arch), name, 0};
}

Stream::Stream() : stream_(nullptr, SRT_CUDA_FUNCTION(cuStreamDestroy)) {
  CUstream stream = nullptr;
  SRT_CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  stream_.reset(stream);
}

Graph::Graph(const Stream& stream, const std::function<void()>& enqueue, CUstreamCaptureMode mode)
    : graph_(nullptr, SRT_CUDA_FUNCTION(cuGraphExecDestroy)) {
  SRT_CUDA(cuStreamBeginCapture, stream.get(), mode);
  enqueue();
  CUgraph captured = nullptr;
  SRT_CUDA(cuStreamEndCapture, stream.get(), &captured);
  const driver::Owned<CUgraph> owner(captured, SRT_CUDA_FUNCTION(cuGraphDestroy));
  CUgraphExec executable = nullptr;
  SRT_CUDA(cuGraphInstantiateWithFlags, &executable, captured, 0);
  graph_.reset(executable);
}

}  // namespace srt::tools
