#include "driver/nvrtc.hpp"

#include <dlfcn.h>
#include <fmt/ranges.h>
#include <nvrtc.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <sstream>

#include "common/error.hpp"
#include "common/text.hpp"

#define SRT_NVRTC_FUNCTION(name) reinterpret_cast<decltype(&::name)>(nvrtc_symbol(library(), #name))
#define SRT_NVRTC(name, ...) check(library(), #name, SRT_NVRTC_FUNCTION(name)(__VA_ARGS__))

namespace srt::driver {
namespace {

constexpr const char* kRemedy =
    "install the CUDA toolkit or `pip install nvidia-cuda-nvrtc`, and set SAMPLING_RT_NVRTC to the "
    "path of libnvrtc.so.13 if the loader does not find it";

void* nvrtc_symbol(void* library, const char* name) {
  void* address = ::dlsym(library, name);
  if (address == nullptr) fail(Fault::unavailable, "this NVRTC has no {}; {}", name, kRemedy);
  return address;
}

void check(void* library, const char* name, nvrtcResult result) {
  if (result == NVRTC_SUCCESS) return;
  const auto describe = reinterpret_cast<decltype(&::nvrtcGetErrorString)>(
      nvrtc_symbol(library, "nvrtcGetErrorString"));
  fail(Fault::compile_failed, "{} failed: {}", name, describe(result));
}

constexpr std::array kSonames{"libnvrtc.so.13", "libnvrtc.so.12"};
constexpr std::string_view kBuiltinsPrefix = "libnvrtc-builtins.so.";

/// The path of the library that the loader gives for a soname, with these flags.
std::optional<std::string> ask_loader(int flags) {
  for (const char* soname : kSonames) {
    void* library = ::dlopen(soname, RTLD_LAZY | RTLD_LOCAL | flags);
    Dl_info where{};
    if (library != nullptr && ::dladdr(nvrtc_symbol(library, "nvrtcVersion"), &where) != 0)
      return where.dli_fname;
  }
  return std::nullopt;
}

std::string search() {
  if (auto loaded = ask_loader(RTLD_NOLOAD)) return *loaded;
  std::vector<std::string> folders = split(environment("LD_LIBRARY_PATH").value_or(""), ':');
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"}) {
    if (const auto root = environment(variable))
      folders.insert(folders.end(), {*root + "/lib64", *root + "/lib"});
  }
  folders.insert(folders.end(), {"/usr/local/cuda/lib64", SAMPLING_RT_NVRTC_FOLDER});
  for (const std::string& folder : folders) {
    for (const char* soname : kSonames) {
      const std::string path = folder + "/" + soname;
      if (folder.starts_with('/') && ::access(path.c_str(), R_OK) == 0) return path;
    }
  }
  if (auto found = ask_loader(0)) return *found;
  fail(Fault::unavailable, "NVRTC 12 or 13 was not found; {}", kRemedy);
}

/// NVRTC ships beside a library whose name ends in its version, as "13.0". Nothing unless there is
/// exactly one such version for this soname.
std::optional<int> version_from_neighbour(const std::filesystem::path& path) {
  std::set<int> versions;
  std::error_code error;
  for (const auto& neighbour : std::filesystem::directory_iterator(path.parent_path(), error)) {
    const std::string name = neighbour.path().filename();
    if (!name.starts_with(kBuiltinsPrefix)) continue;
    int major = 0;
    int minor = 0;
    char dot = 0;
    std::istringstream numbers(name.substr(kBuiltinsPrefix.size()));
    if (numbers >> major >> dot >> minor &&
        path.filename() == fmt::format("libnvrtc.so.{}", major)) {
      versions.insert(1000 * major + 10 * minor);
    }
  }
  if (versions.size() != 1 || !std::filesystem::exists(path, error)) return std::nullopt;
  return *versions.begin();
}

int version_of(void* library) {
  int major = 0;
  int minor = 0;
  const auto ask =
      reinterpret_cast<decltype(&::nvrtcVersion)>(nvrtc_symbol(library, "nvrtcVersion"));
  check(library, "nvrtcVersion", ask(&major, &minor));
  return 1000 * major + 10 * minor;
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

/// NVRTC takes over these signals early in a process's first compile. It hands them back through
/// signal(), which replaces their flags, so that a handler with SA_SIGINFO would read garbage.
class SignalActions {
 public:
  SignalActions() {
    for (auto& [number, action] : saved_) ::sigaction(number, nullptr, &action);
  }

  /// Only the first call acts. A handler that the process has changed since stays as it is.
  void restore() {
    std::call_once(restored_, [&] {
      for (const auto& [number, action] : saved_) {
        struct sigaction now{};
        ::sigaction(number, nullptr, &now);
        if (now.sa_handler == action.sa_handler) ::sigaction(number, &action, nullptr);
      }
    });
  }

 private:
  std::array<std::pair<int, struct sigaction>, 3> saved_{
      {{SIGINT, {}}, {SIGTERM, {}}, {SIGXFSZ, {}}}};
  std::once_flag restored_;
};

}  // namespace

Nvrtc::Nvrtc(const std::optional<std::string>& path) : path_(path ? *path : search()) {
  const std::optional<int> named = version_from_neighbour(path_);
  version_ = named ? *named : version_of(library());
  if (version_ < 12000)
    fail(Fault::unavailable, "NVRTC {} is older than 12; {}", version_name(version_), kRemedy);
}

void* Nvrtc::library() const { return open(path_); }

std::vector<int> Nvrtc::architectures() const {
  // NVRTC fills its list on first use, with no lock of its own.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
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
  if (const int actual = version_of(library()); actual != version_) {
    fail(Fault::unavailable, "{} is NVRTC {}, but the libnvrtc-builtins beside it is {}; {}",
         in_quotes(path_), version_name(actual), version_name(version_), kRemedy);
  }
  options.push_back(fmt::format("--gpu-architecture=sm_{}", arch));
  // Otherwise a compile starts the driver, after which a forked child cannot use CUDA.
  if (version_ >= 12090) options.emplace_back("--no-cache");

  // NVRTC looks for this on the loader's path alone, which misses it in a pip or conda install.
  // If it is elsewhere too, the compile says so.
  const std::filesystem::path builtins = std::string(kBuiltinsPrefix) + version_name(version_);
  ::dlopen((std::filesystem::path(path_).parent_path() / builtins).c_str(), RTLD_LAZY | RTLD_LOCAL);

  const auto headers = files.subspan(1);
  nvrtcProgram program = nullptr;
  SRT_NVRTC(nvrtcCreateProgram, &program, files[0].text.c_str(), files[0].name.c_str(),
            static_cast<int>(headers.size()), c_strings(headers, &SourceFile::text).data(),
            c_strings(headers, &SourceFile::name).data());
  const std::unique_ptr<nvrtcProgram, decltype(&::nvrtcDestroyProgram)> owner(
      &program, SRT_NVRTC_FUNCTION(nvrtcDestroyProgram));

  static SignalActions signal_actions;
  const nvrtcResult result = SRT_NVRTC_FUNCTION(nvrtcCompileProgram)(
      program, static_cast<int>(options.size()), c_strings(options, std::identity{}).data());
  signal_actions.restore();
  std::size_t size = 0;
  if (result != NVRTC_SUCCESS) {
    SRT_NVRTC(nvrtcGetProgramLogSize, program, &size);
    std::string log(size, '\0');
    SRT_NVRTC(nvrtcGetProgramLog, program, log.data());
    fail(Fault::compile_failed, "NVRTC {} could not compile {} for sm_{} ({}):\n{}",
         version_name(version_), files[0].name, arch,
         SRT_NVRTC_FUNCTION(nvrtcGetErrorString)(result), log.c_str());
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
