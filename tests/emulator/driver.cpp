// A stand-in for the NVIDIA driver. Device memory is the host's, and a launch ends before it
// returns.
#include <cuda.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iterator>
#include <map>
#include <mutex>
#include <span>
#include <sstream>
#include <vector>

#include "tests/emulator/cluster.hpp"

namespace {

const std::vector<int>& archs() {
  static const std::vector<int> listed = [] {
    const char* text = std::getenv("EMULATED_GPUS");
    std::istringstream words(text == nullptr ? "90" : text);
    return std::vector<int>(std::istream_iterator<int>(words), {});
  }();
  return listed;
}

int arch_of(CUdevice device) { return archs().at(static_cast<std::size_t>(device)); }

template <class T>
CUresult give(T* to, T value) {
  *to = value;
  return CUDA_SUCCESS;
}

/// Each device has one context, whose handle is its ordinal plus one.
CUcontext context_of(CUdevice device) {
  return reinterpret_cast<CUcontext>(std::intptr_t{device} + 1);
}
CUdevice device_of(CUcontext context) {
  return static_cast<CUdevice>(reinterpret_cast<std::intptr_t>(context) - 1);
}

thread_local std::vector<CUcontext> contexts{nullptr};
thread_local std::string last_fault;

std::mutex device_mutex;
std::map<CUdeviceptr, std::span<char>> mappings;

void* pointer_of(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

}  // namespace

// ---- Devices

CUresult cuGetErrorName(CUresult /*result*/, const char** name) {
  return give(name, "an emulated failure");
}
CUresult cuGetErrorString(CUresult /*result*/, const char** text) {
  return give(text, last_fault.c_str());
}

CUresult cuInit(unsigned /*flags*/) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) { return give(version, 13000); }
CUresult cuDeviceGetCount(int* count) { return give(count, static_cast<int>(archs().size())); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return give(device, ordinal); }

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  std::snprintf(name, static_cast<std::size_t>(size), "emulated GPU %d", device);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice device) {
  switch (which) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return give(value, arch_of(device) / 10);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return give(value, arch_of(device) % 10);
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return give(value, 8);
    case CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH:
      return give(value, arch_of(device) >= 90 ? 1 : 0);
    default:
      return CUDA_ERROR_INVALID_VALUE;
  }
}

// ---- Contexts

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return give(context, context_of(device));
}
CUresult cuDevicePrimaryCtxRelease(CUdevice /*device*/) { return CUDA_SUCCESS; }
CUresult cuCtxGetCurrent(CUcontext* context) { return give(context, contexts.back()); }
CUresult cuCtxSetCurrent(CUcontext context) { return give(&contexts.back(), context); }
CUresult cuCtxPushCurrent(CUcontext context) { return give(&contexts.emplace_back(), context); }
CUresult cuCtxGetDevice(CUdevice* device) { return give(device, device_of(contexts.back())); }
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* /*mode*/) { return CUDA_SUCCESS; }
CUresult cuStreamSynchronize(CUstream /*stream*/) { return CUDA_SUCCESS; }

CUresult cuCtxPopCurrent(CUcontext* context) {
  *context = contexts.back();
  contexts.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  return give(id, reinterpret_cast<unsigned long long>(context));
}

#if CUDA_VERSION >= 12040
CUresult cuCtxGetDevResource(CUcontext /*context*/, CUdevResource* /*resource*/,
                             CUdevResourceType /*type*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
#endif

// ---- Memory

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t bytes) {
  // It ends at a page that cannot be read, but for what alignment to 16 bytes leaves.
  const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  const std::size_t aligned = (bytes + 15) / 16 * 16;
  const std::size_t usable = (aligned + page - 1) / page * page;
  auto* start = static_cast<char*>(
      ::mmap(nullptr, usable + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (start == MAP_FAILED || ::mprotect(start, usable, PROT_READ | PROT_WRITE) != 0)
    return CUDA_ERROR_OUT_OF_MEMORY;
  *address = reinterpret_cast<CUdeviceptr>(start + usable - aligned);
  const std::lock_guard lock(device_mutex);
  mappings[*address] = {start, usable + page};
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  const std::lock_guard lock(device_mutex);
  const std::span<char> mapping = mappings.extract(address).mapped();
  ::munmap(mapping.data(), mapping.size());
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, std::size_t bytes) {
  std::memcpy(pointer_of(to), from, bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, std::size_t bytes) {
  std::memcpy(to, pointer_of(from), bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void* /*host*/, std::size_t /*bytes*/, unsigned /*flags*/) {
  return CUDA_SUCCESS;
}
CUresult cuMemHostUnregister(void* /*host*/) { return CUDA_SUCCESS; }

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* host, unsigned /*flags*/) {
  return give(address, reinterpret_cast<CUdeviceptr>(host));
}

// ---- Kernels

CUresult cuLibraryLoadData(CUlibrary* library, const void* cubin, CUjit_option* /*options*/,
                           void** /*values*/, unsigned /*count*/,
                           CUlibraryOption* /*library_options*/, void** /*library_values*/,
                           unsigned /*library_count*/) {
  std::size_t size = 0;
  std::memcpy(&size, cubin, sizeof size);
  // It stays open, since the loader would take another file of the same path for this one.
  const int file = ::memfd_create("module", MFD_CLOEXEC);
  if (::write(file, static_cast<const char*>(cubin) + sizeof size, size) !=
      static_cast<ssize_t>(size))
    return CUDA_ERROR_OPERATING_SYSTEM;
  *library =
      static_cast<CUlibrary>(::dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW));
  if (*library != nullptr) return CUDA_SUCCESS;
  last_fault = ::dlerror();
  return CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuLibraryUnload(CUlibrary /*library*/) { return CUDA_SUCCESS; }

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  *kernel = static_cast<CUkernel>(::dlsym(library, (std::string("emulated_") + name).c_str()));
  return *kernel == nullptr ? CUDA_ERROR_NOT_FOUND : CUDA_SUCCESS;
}

CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  return give(function, reinterpret_cast<CUfunction>(kernel));
}

CUresult cuFuncSetAttribute(CUfunction /*function*/, CUfunction_attribute /*which*/,
                            int /*value*/) {
  return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxPotentialClusterSize(int* size, CUfunction /*function*/,
                                            const CUlaunchConfig* /*config*/) {
  return give(size, 16);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** params,
                          void** /*extra*/) {
  srt::emulator::Launch launch{reinterpret_cast<void (*)(const void*)>(function),
                               params[0],
                               config->gridDimX,
                               1,
                               config->blockDimX,
                               config->sharedMemBytes};
  for (const CUlaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
      launch.cluster_size = attribute.value.clusterDim.x;
  }
  const char* chosen = std::getenv("EMULATED_SEED");
  const std::uint64_t seed = chosen == nullptr ? 0 : std::strtoull(chosen, nullptr, 10);
  // Clusters are numbered for each host thread, so that the order does not depend on the others.
  thread_local std::uint64_t clusters = 0;
  const std::lock_guard lock(device_mutex);
  for (unsigned first = 0; first < launch.blocks; first += launch.cluster_size) {
    last_fault = srt::emulator::run_cluster(launch, first, seed << 32 | clusters++);
    if (!last_fault.empty()) return CUDA_ERROR_LAUNCH_FAILED;
  }
  return CUDA_SUCCESS;
}
