#include "driver/nvrtc.hpp"

#include <dlfcn.h>
#include <fmt/ranges.h>
#include <nvrtc.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <memory>

#include "common/error.hpp"
#include "common/text.hpp"

#define SRT_NVRTC_FUNCTION(name) reinterpret_cast<decltype(&::name)>(find(library_, #name))
#define SRT_NVRTC(name, ...) check(library_, #name, SRT_NVRTC_FUNCTION(name)(__VA_ARGS__))

namespace srt::driver {
namespace {

constexpr const char* kRemedy =
    "install the CUDA toolkit or `pip install nvidia-cuda-nvrtc`, and set SAMPLING_RT_NVRTC to the "
    "path of libnvrtc.so.13 if the loader does not find it";

void* find(void* library, const char* name) {
  void* address = ::dlsym(library, name);
  if (address == nullptr) fail(Fault::unavailable, "this NVRTC has no {}; {}", name, kRemedy);
  return address;
}

void check(void* library, const char* name, nvrtcResult result) {
  if (result == NVRTC_SUCCESS) return;
  const auto describe =
      reinterpret_cast<decltype(&::nvrtcGetErrorString)>(find(library, "nvrtcGetErrorString"));
  fail(Fault::compile_failed, "{} failed: {}", name, describe(result));
}

void* search() {
  std::vector<std::string> folders{""};  // The loader's own path, and whatever is already loaded.
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"}) {
    if (const auto root = environment(variable)) {
      folders.insert(folders.end(), {*root + "/lib64/", *root + "/lib/"});
    }
  }
  folders.insert(folders.end(), {"/usr/local/cuda/lib64/", SAMPLING_RT_NVRTC_FOLDER "/"});
  for (const std::string& folder : folders) {
    for (const char* name : {"libnvrtc.so.13", "libnvrtc.so.12"}) {
      if (void* library = ::dlopen((folder + name).c_str(), RTLD_LAZY | RTLD_LOCAL)) return library;
    }
  }
  fail(Fault::unavailable, "NVRTC 12 or 13 was not found; {}", kRemedy);
}

void* open(const std::string& path) {
  void* library = ::dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) {
    fail(Fault::unavailable, "NVRTC could not be opened ({}); {}", ::dlerror(), kRemedy);
  }
  return library;
}

std::vector<const char*> c_strings(const auto& items, auto text_of) {
  std::vector<const char*> pointers;
  for (const auto& item : items) pointers.push_back(std::invoke(text_of, item).c_str());
  return pointers;
}

}  // namespace

Nvrtc::Nvrtc(const std::optional<std::string>& path) : library_(path ? open(*path) : search()) {
  int major = 0;
  int minor = 0;
  SRT_NVRTC(nvrtcVersion, &major, &minor);
  version_ = 1000 * major + 10 * minor;
  if (major < 12) fail(Fault::unavailable, "NVRTC {}.{} is older than 12; {}", major, minor, kRemedy);
  Dl_info where{};
  if (::dladdr(find(library_, "nvrtcVersion"), &where) != 0) path_ = where.dli_fname;
}

std::vector<int> Nvrtc::architectures() const {
  int count = 0;
  SRT_NVRTC(nvrtcGetNumSupportedArchs, &count);
  std::vector<int> archs(static_cast<std::size_t>(count));
  SRT_NVRTC(nvrtcGetSupportedArchs, archs.data());
  std::erase_if(archs, [](int arch) { return arch < 80; });
  return archs;
}

std::string Nvrtc::compile(std::span<const SourceFile> files, std::vector<std::string> options,
                           int arch) const {
  if (const std::vector<int> known = architectures(); std::ranges::count(known, arch) == 0) {
    fail(Fault::compile_failed, "NVRTC {} cannot compile for sm_{}; it knows sm_{}",
         version_name(version_), arch, fmt::join(known, ", sm_"));
  }
  options.push_back(fmt::format("--gpu-architecture=sm_{}", arch));
  // Otherwise a compile starts the driver, after which a forked child cannot use CUDA.
  if (version_ >= 12090) options.emplace_back("--no-cache");

  // NVRTC looks for this on the loader's path alone, which misses it in a pip or conda install.
  // If it is elsewhere too, the compile says so.
  const std::filesystem::path builtins = "libnvrtc-builtins.so." + version_name(version_);
  ::dlopen((std::filesystem::path(path_).parent_path() / builtins).c_str(), RTLD_LAZY | RTLD_LOCAL);

  const auto headers = files.subspan(1);
  nvrtcProgram program = nullptr;
  SRT_NVRTC(nvrtcCreateProgram, &program, files[0].text.c_str(), files[0].name.c_str(),
            static_cast<int>(headers.size()), c_strings(headers, &SourceFile::text).data(),
            c_strings(headers, &SourceFile::name).data());
  const std::unique_ptr<nvrtcProgram, decltype(&::nvrtcDestroyProgram)> owner(
      &program, SRT_NVRTC_FUNCTION(nvrtcDestroyProgram));

  const nvrtcResult result = SRT_NVRTC_FUNCTION(nvrtcCompileProgram)(
      program, static_cast<int>(options.size()), c_strings(options, std::identity{}).data());
  std::size_t size = 0;
  if (result != NVRTC_SUCCESS) {
    SRT_NVRTC(nvrtcGetProgramLogSize, program, &size);
    std::string log(size, '\0');
    SRT_NVRTC(nvrtcGetProgramLog, program, log.data());
    fail(Fault::compile_failed, "NVRTC {} could not compile {} for sm_{} ({}):\n{}",
         version_name(version_), files[0].name, arch, SRT_NVRTC_FUNCTION(nvrtcGetErrorString)(result), log.c_str());
  }
  SRT_NVRTC(nvrtcGetCUBINSize, program, &size);
  if (size == 0) fail(Fault::compile_failed, "NVRTC gave an empty cubin for sm_{}", arch);
  std::string cubin(size, '\0');
  SRT_NVRTC(nvrtcGetCUBIN, program, cubin.data());
  return cubin;
}

std::string version_name(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

}  // namespace srt::driver
