// NVRTC, opened at run time.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace srt::driver {

struct SourceFile {
  std::string name;
  std::string text;
};

/// Safe from many threads, and compiles in parallel. The library stays loaded.
class Nvrtc {
 public:
  /// Takes `path`, or without one searches. Throws Fault::unavailable, with the remedy.
  explicit Nvrtc(const std::optional<std::string>& path);

  /// 13000 for 13.0, as the driver numbers CUDA.
  [[nodiscard]] int version() const { return version_; }
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::vector<int> architectures() const;

  /// The cubin of files[0], which may include the others by name. Throws Fault::compile_failed.
  [[nodiscard]] std::string compile(std::span<const SourceFile> files,
                                    std::vector<std::string> options, int arch) const;

 private:
  /// Opening NVRTC takes several times as long as a disk hit, so it waits until it is needed.
  [[nodiscard]] void* library() const;

  std::string path_;
  int version_ = 0;
};

/// "13.0" for 13000.
std::string version_name(int version);

}  // namespace srt::driver
