// Streams and graphs in the current context, for the benchmark and the tests.
#pragma once

#include <functional>

#include "driver/resources.hpp"

namespace srt::tools {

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
