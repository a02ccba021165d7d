#include "context.hpp"

#include <sampling_rt/sampling_rt.h>

#include <map>

// As SRT_CUDA, but it looks the function up once.
#define SRT_CUDA_OFTEN(name, ...)                         \
  do {                                                    \
    static const auto function = SRT_CUDA_FUNCTION(name); \
    ::srt::driver::check(#name, function(__VA_ARGS__));   \
  } while (false)

namespace srt::python {
namespace {

bool current_context_is_on(std::int32_t ordinal) {
  CUdevice current = 0;
  CUdevice wanted = 0;
  SRT_CUDA_OFTEN(cuCtxGetDevice, &current);
  SRT_CUDA_OFTEN(cuDeviceGet, &wanted, ordinal);
  return current == wanted;
}

/// It stays alive from then on, as its kernels do.
CUcontext primary_context(std::int32_t ordinal) {
  static auto& retained = *new std::map<std::int32_t, driver::Context>;
  if (!retained.contains(ordinal)) retained.emplace(ordinal, driver::Context::primary(ordinal));
  return retained.at(ordinal).handle();
}

}  // namespace

CallContext::CallContext(std::int32_t device, CUstream stream)
    : on_gpu_(device != SAMPLING_RT_DEVICE_CPU) {
  if (!on_gpu_) return;
  CUcontext current = nullptr;
  SRT_CUDA_OFTEN(cuCtxGetCurrent, &current);
  CUcontext context = current;
  if (stream != nullptr && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD) {
    SRT_CUDA_OFTEN(cuStreamGetCtx, stream, &context);
  } else if (current == nullptr || !current_context_is_on(device)) {
    context = primary_context(device);
  }
  SRT_CUDA_OFTEN(cuCtxGetId, context, &id_);
  if (context == current) return;
  static const auto pop = SRT_CUDA_FUNCTION(cuCtxPopCurrent);
  pop_ = pop;
  SRT_CUDA_OFTEN(cuCtxPushCurrent, context);
}

CallContext::~CallContext() {
  CUcontext popped = nullptr;
  if (pop_ != nullptr) pop_(&popped);
}

}  // namespace srt::python
