// Things that live in a context. Each is made with that context current.
#pragma once

#include <string_view>
#include <type_traits>

#include "driver/cuda.hpp"

namespace srt::driver {

/// Owns a driver handle. A release that fails, as all do once the process is exiting, is ignored.
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, CUresult (*)(Handle)>;

class DeviceMemory {
 public:
  explicit DeviceMemory(std::size_t bytes);
  DeviceMemory(const void* host, std::size_t bytes);

  template <class T = void>
  [[nodiscard]] T* get() const {
    return static_cast<T*>(memory_.get());
  }

  [[nodiscard]] CUdeviceptr address() const { return reinterpret_cast<CUdeviceptr>(get()); }

  /// Both return when the copy is complete.
  void upload(const void* host, std::size_t bytes, std::size_t offset = 0) const;
  void download(void* host, std::size_t bytes) const;

 private:
  struct Free {
    decltype(&::cuMemFree) function;

    void operator()(void* memory) const { function(reinterpret_cast<CUdeviceptr>(memory)); }
  };

  std::unique_ptr<void, Free> memory_;
};

/// Host memory that kernels write to directly, so the host reads it without synchronizing.
class MappedPage {
 public:
  explicit MappedPage(Context context);
  MappedPage(const MappedPage&) = delete;
  MappedPage& operator=(const MappedPage&) = delete;
  ~MappedPage();

  [[nodiscard]] std::uint32_t* on_host() const { return page_.get(); }
  [[nodiscard]] std::uint32_t* on_device() const { return on_device_; }

 private:
  Context context_;
  std::unique_ptr<std::uint32_t, void (*)(void*)> page_;
  std::uint32_t* on_device_ = nullptr;
};

struct LaunchShape {
  unsigned blocks;
  unsigned threads;
  unsigned shared_bytes = 0;
  unsigned cluster_blocks = 1;
  bool starts_early = false;  ///< Only for a kernel that waits for the one before it by itself.
};

/// One entry point of a cubin, fully loaded.
class Function {
 public:
  /// The driver takes no length, so `cubin` must already be known to be whole.
  Function(std::string_view cubin, const char* name, unsigned most_shared_bytes);

  /// Another entry point of the cubin of `first`, which outlives this.
  Function(const Function& first, const char* name);

  /// The most blocks, up to `wanted`, that a cluster can have; 1 on a GPU without clusters.
  [[nodiscard]] unsigned largest_cluster(unsigned threads, unsigned wanted) const;

  /// Takes no lock and allocates nothing. The kernel has one parameter.
  void launch(LaunchShape shape, CUstream stream, const void* parameter) const;

 private:
  void find(CUlibrary library, const char* name);

  Owned<CUlibrary> library_;
  CUfunction function_ = nullptr;
  unsigned most_shared_bytes_;
  decltype(&::cuLaunchKernelEx) launch_;
};

}  // namespace srt::driver
