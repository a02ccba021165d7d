// Memory, streams, graphs and small kernels in the current context, for the benchmark and the
// tests.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "driver/resources.hpp"

namespace srt::tools {

template <class T>
driver::DeviceMemory on_device(const std::vector<T>& values) {
  return {values.data(), values.size() * sizeof(T)};
}

template <class T = std::int32_t>
std::vector<T> from_device(const driver::DeviceMemory& memory, std::size_t count) {
  std::vector<T> values(count);
  memory.download(values.data(), count * sizeof(T));
  return values;
}

/// Compiles `source`, and loads its kernel `name`, which takes no dynamic shared memory.
driver::Function function_from(const char* source, const char* name, int arch);

class Stream {
 public:
  Stream();

  [[nodiscard]] CUstream get() const { return stream_.get(); }
  void wait() const { SRT_CUDA(cuStreamSynchronize, get()); }

 private:
  driver::Owned<CUstream> stream_;
};

class Graph {
 public:
  /// Captures what `enqueue` puts on the stream.
  Graph(const Stream& stream, const std::function<void()>& enqueue,
        CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL);

  void replay(const Stream& stream) const { SRT_CUDA(cuGraphLaunch, graph_.get(), stream.get()); }

 private:
  driver::Owned<CUgraphExec> graph_;
};

}  // namespace srt::tools
