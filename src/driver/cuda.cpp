#include "driver/cuda.hpp"

#include <dlfcn.h>

#include <array>

#include "common/error.hpp"

namespace srt::driver {
namespace {

std::string describe(void* library, CUresult result) {
  const auto text_from = [&](const char* function) {
    const auto get = reinterpret_cast<decltype(&::cuGetErrorName)>(::dlsym(library, function));
    const char* text = nullptr;
    return get != nullptr && get(result, &text) == CUDA_SUCCESS ? text : "unknown";
  };
  return fmt::format("{} ({})", text_from("cuGetErrorName"), text_from("cuGetErrorString"));
}

void* find(void* library, const char* name) {
  void* address = ::dlsym(library, name);
  if (address == nullptr) {
    fail(Fault::unavailable, "the NVIDIA driver has no {}; install driver 525 or newer", name);
  }
  return address;
}

void* library() {
  static void* const opened = [] {
    // The unversioned name can be the toolkit's stub.
    void* handle = ::dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (handle == nullptr) {
      fail(Fault::unavailable,
           "there is no NVIDIA driver ({}); install one, or start the container with --gpus all",
           ::dlerror());
    }
    const CUresult result = reinterpret_cast<decltype(&::cuInit)>(find(handle, "cuInit"))(0);
    if (result != CUDA_SUCCESS) {
      fail(Fault::unavailable,
           "the NVIDIA driver did not start: {}; check nvidia-smi and CUDA_VISIBLE_DEVICES",
           describe(handle, result));
    }
    return handle;
  }();
  return opened;
}

Device describe_device(CUdevice handle) {
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    SRT_CUDA(cuDeviceGetAttribute, &value, which, handle);
    return value;
  };
  std::array<char, 256> name{};
  SRT_CUDA(cuDeviceGetName, name.data(), static_cast<int>(name.size() - 1), handle);
  return {handle, name.data(),
          10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
              attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
          attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)};
}

}  // namespace

void* symbol(const char* name) { return find(library(), name); }

void fail_call(const char* name, CUresult result) {
  fail(Fault::driver_failed, "{} failed: {}", name, describe(library(), result));
}

int version() {
  int version = 0;
  SRT_CUDA(cuDriverGetVersion, &version);
  return version;
}

int Device::count() {
  int count = 0;
  SRT_CUDA(cuDeviceGetCount, &count);
  return count;
}

Device Device::at(int ordinal) {
  if (ordinal >= count()) {
    reject("device", ordinal, fmt::format("below {}, the number of visible GPUs", count()));
  }
  CUdevice handle = 0;
  SRT_CUDA(cuDeviceGet, &handle, ordinal);
  return describe_device(handle);
}

Context Context::current() {
  CUcontext handle = nullptr;
  SRT_CUDA(cuCtxGetCurrent, &handle);
  if (handle == nullptr) {
    fail(Fault::invalid_argument,
         "no CUDA context is current on this thread; call cudaSetDevice, or pass a GPU's ordinal "
         "as the device");
  }
  CUdevice device = 0;
  SRT_CUDA(cuCtxGetDevice, &device);
  return {{handle, [](CUcontext) {}}, describe_device(device)};
}

Context Context::primary(int ordinal) {
  const Device device = Device::at(ordinal);
  const auto release = SRT_CUDA_FUNCTION(cuDevicePrimaryCtxRelease);
  CUcontext handle = nullptr;
  SRT_CUDA(cuDevicePrimaryCtxRetain, &handle, device.handle);
  return {{handle, [release, owner = device.handle](CUcontext) { release(owner); }}, device};
}

int Context::multiprocessors() const {
#if CUDA_VERSION >= 12040
  // Where the driver cannot tell, it has no green contexts either.
  CUdevResource resource{};
  if (version() >= 12040 && SRT_CUDA_FUNCTION(cuCtxGetDevResource)(
                                handle(), &resource, CU_DEV_RESOURCE_TYPE_SM) == CUDA_SUCCESS) {
    return static_cast<int>(resource.sm.smCount);
  }
#endif
  return device_.multiprocessors;
}

unsigned long long Context::id() const {
  unsigned long long id = 0;
  SRT_CUDA(cuCtxGetId, handle(), &id);
  return id;
}

ContextScope::ContextScope(const Context& context) {
  SRT_CUDA(cuCtxPushCurrent, context.handle());
  exchange_mode_(&capture_mode_);
}

ContextScope::~ContextScope() {
  CUcontext popped = nullptr;
  exchange_mode_(&capture_mode_);
  pop_(&popped);
}

}  // namespace srt::driver
