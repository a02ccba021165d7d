// A runtime's settings.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace srt::jit {

/// What the caller gave, each as its environment variable would spell it.
struct GivenSettings {
  using Text = std::optional<std::string>;
  Text cache_dir = {};
  Text readonly_dirs = {};
  Text cache_size = {};
  Text lock_timeout = {};
  Text no_compile = {};
  Text allow_world_writable = {};
  Text log_file = {};
  Text log_level = {};
  Text nvrtc = {};
  Text cpu_threads = {};
  Text cpu_isa = {};
};

struct Settings {
  std::optional<std::string> cache_dir;  ///< Nothing if the environment names no home.
  std::vector<std::string> readonly_dirs;
  std::uint64_t cache_bytes = std::uint64_t{1} << 30;
  std::chrono::duration<double> lock_timeout{30};
  bool no_compile = false;
  bool allow_world_writable = false;
  std::optional<std::string> log_file;
  std::optional<std::string> log_level;
  std::optional<std::string> nvrtc;
  unsigned cpu_threads = 1;
  std::optional<std::string> cpu_isa;
};

/// Takes what the caller left unset from the environment, and then from the defaults.
Settings with_environment(const GivenSettings& given);

}  // namespace srt::jit
