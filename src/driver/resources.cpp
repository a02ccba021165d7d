#include "driver/resources.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>

#include "common/error.hpp"

namespace srt::driver {
namespace {

void* pointer_to(CUdeviceptr address) { return std::bit_cast<void*>(address); }

CUlaunchConfig config_of(LaunchShape shape) {
  CUlaunchConfig config{};
  config.gridDimX = shape.blocks;
  config.blockDimX = shape.threads;
  config.gridDimY = config.gridDimZ = config.blockDimY = config.blockDimZ = 1;
  config.sharedMemBytes = shape.shared_bytes;
  return config;
}

}  // namespace

DeviceMemory::DeviceMemory(std::size_t bytes)
    : memory_(nullptr, Free{SRT_CUDA_FUNCTION(cuMemFree)}) {
  CUdeviceptr address = 0;
  SRT_CUDA(cuMemAlloc, &address, std::max<std::size_t>(bytes, 1));
  memory_.reset(pointer_to(address));
}

DeviceMemory::DeviceMemory(const void* host, std::size_t bytes) : DeviceMemory(bytes) {
  upload(host, bytes);
}

void DeviceMemory::upload(const void* host, std::size_t bytes, std::size_t offset) const {
  SRT_CUDA(cuMemcpyHtoD, address() + offset, host, bytes);
  SRT_CUDA(cuStreamSynchronize, nullptr);  // A copy from pageable memory may return once staged.
}

void DeviceMemory::download(void* host, std::size_t bytes) const {
  SRT_CUDA(cuMemcpyDtoH, host, address(), bytes);
}

MappedPage::MappedPage(Context context) : context_(std::move(context)), page_(nullptr, std::free) {
  // The page is ours and not the driver's, so reading it is safe whatever becomes of the context.
  const auto bytes = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  page_.reset(static_cast<std::uint32_t*>(std::aligned_alloc(bytes, bytes)));
  if (!page_) throw std::bad_alloc();
  std::memset(page_.get(), 0, bytes);
  SRT_CUDA(cuMemHostRegister, page_.get(), bytes, CU_MEMHOSTREGISTER_DEVICEMAP);
  CUdeviceptr address = 0;
  SRT_CUDA(cuMemHostGetDevicePointer, &address, page_.get(), 0);
  on_device_ = static_cast<std::uint32_t*>(pointer_to(address));
}

MappedPage::~MappedPage() {
  try {
    const ContextScope scope(context_);
    SRT_CUDA(cuMemHostUnregister, page_.get());
  } catch (...) {
    return;  // The context or the driver has gone, and the mapping with it.
  }
}

Function::Function(std::string_view cubin, const char* name, unsigned most_shared_bytes)
    : library_(nullptr, SRT_CUDA_FUNCTION(cuLibraryUnload)),
      most_shared_bytes_(most_shared_bytes),
      launch_(SRT_CUDA_FUNCTION(cuLaunchKernelEx)) {
  CUlibrary library = nullptr;
  SRT_CUDA(cuLibraryLoadData, &library, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0);
  library_.reset(library);
  find(library, name);
}

Function::Function(const Function& first, const char* name)
    : library_(nullptr, first.library_.get_deleter()),
      most_shared_bytes_(first.most_shared_bytes_),
      launch_(first.launch_) {
  find(first.library_.get(), name);
}

void Function::find(CUlibrary library, const char* name) {
  CUkernel kernel = nullptr;
  SRT_CUDA(cuLibraryGetKernel, &kernel, library, name);
  SRT_CUDA(cuKernelGetFunction, &function_, kernel);  // Libraries load lazily; this forces it.
  SRT_CUDA(cuFuncSetAttribute, function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
           static_cast<int>(most_shared_bytes_));
}

unsigned Function::largest_cluster(unsigned threads, unsigned wanted) const {
  CUdevice device = 0;
  int has_clusters = 0;
  SRT_CUDA(cuCtxGetDevice, &device);
  SRT_CUDA(cuDeviceGetAttribute, &has_clusters, CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH, device);
  if (has_clusters == 0) return 1;
  SRT_CUDA(cuFuncSetAttribute, function_, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
  const CUlaunchConfig config = config_of({wanted, threads, most_shared_bytes_});
  int largest = 0;
  SRT_CUDA(cuOccupancyMaxPotentialClusterSize, &largest, function_, &config);
  return std::bit_floor(std::clamp(static_cast<unsigned>(largest), 1U, wanted));
}

void Function::launch(LaunchShape shape, CUstream stream, const void* parameter) const {
  std::array<CUlaunchAttribute, 2> attributes{};
  CUlaunchConfig config = config_of(shape);
  config.hStream = stream;
  config.attrs = attributes.data();
  const auto add = [&](CUlaunchAttributeID id) -> CUlaunchAttributeValue& {
    attributes[config.numAttrs].id = id;
    return attributes[config.numAttrs++].value;
  };
  if (shape.cluster_blocks > 1)
    add(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim = {shape.cluster_blocks, 1, 1};
  if (shape.starts_early) {
    add(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
        .programmaticStreamSerializationAllowed = 1;
  }
  void* parameters = const_cast<void*>(parameter);
  check("cuLaunchKernelEx", launch_(&config, function_, &parameters, nullptr));
}

}  // namespace srt::driver
