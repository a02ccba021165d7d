// The CUDA driver, opened on first use so that the library loads on a machine without one.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

// A driver function. cuda.h maps a name such as cuMemAlloc to one version of it, and expanding the
// name before use takes the symbol and its signature from that same version.
#define SRT_CUDA_FUNCTION(name) SRT_CUDA_FUNCTION_EXPANDED(name)
#define SRT_CUDA_FUNCTION_EXPANDED(name) \
  reinterpret_cast<decltype(&::name)>(::srt::driver::symbol(#name))

// Calls a driver function, and throws if it fails.
#define SRT_CUDA(name, ...) ::srt::driver::check(#name, SRT_CUDA_FUNCTION(name)(__VA_ARGS__))

namespace srt::driver {

/// Opens and initializes the driver if need be. Throws Fault::unavailable, with the remedy.
void* symbol(const char* name);

[[noreturn]] void fail_call(const char* name, CUresult result);

inline void check(const char* name, CUresult result) {
  if (result != CUDA_SUCCESS) fail_call(name, result);
}

/// The newest CUDA that the driver runs: 13000 for 13.0.
int version();

struct Device {
  CUdevice handle;
  std::string name;
  int arch;
  int multiprocessors;

  static int count();
  static Device at(int ordinal);
};

/// A context, which is kept alive if it is a primary one that was asked for by its device.
class Context {
 public:
  static Context current();
  static Context primary(int ordinal);

  [[nodiscard]] CUcontext handle() const { return handle_.get(); }
  [[nodiscard]] const Device& device() const { return device_; }

  /// Those that its kernels may run on. A green context has only some of the device's.
  [[nodiscard]] int multiprocessors() const;

  /// Unlike the handle, never reused within a process.
  [[nodiscard]] unsigned long long id() const;

 private:
  Context(std::shared_ptr<CUctx_st> handle, Device device)
      : handle_(std::move(handle)), device_(std::move(device)) {}

  std::shared_ptr<CUctx_st> handle_;
  Device device_;
};

/// Makes a context current for a scope, in which calls do not break another thread's, or this
/// thread's, stream capture.
class ContextScope {
 public:
  explicit ContextScope(const Context& context);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  // These are looked up first, since a look-up can throw.
  decltype(&::cuCtxPopCurrent) pop_ = SRT_CUDA_FUNCTION(cuCtxPopCurrent);
  decltype(&::cuThreadExchangeStreamCaptureMode) exchange_mode_ =
      SRT_CUDA_FUNCTION(cuThreadExchangeStreamCaptureMode);
  CUstreamCaptureMode capture_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace srt::driver
