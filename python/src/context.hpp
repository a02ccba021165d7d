// The CUDA context that a call runs in.
#pragma once

#include <cstdint>

#include "driver/cuda.hpp"

namespace srt::python {

/// Makes current the context in which the array library runs its own kernels, which need not be the
/// primary one: that of `stream`. A default stream belongs to the current context, or to the GPU's
/// primary context if the current one is elsewhere. Needs the GIL. Does nothing for the CPU.
class CallContext {
 public:
  CallContext(std::int32_t device, CUstream stream);
  CallContext(const CallContext&) = delete;
  CallContext& operator=(const CallContext&) = delete;
  ~CallContext();

  [[nodiscard]] bool on_gpu() const { return on_gpu_; }

  /// Never reused within a process.
  [[nodiscard]] unsigned long long id() const { return id_; }

 private:
  bool on_gpu_;
  decltype(&::cuCtxPopCurrent) pop_ = nullptr;  ///< Null unless a context was pushed.
  unsigned long long id_ = 0;
};

}  // namespace srt::python
