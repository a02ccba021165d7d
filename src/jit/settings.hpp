// A runtime's settings.
#pragma once

#include <optional>
#include <string>

namespace srt::jit {

struct Settings {
  std::optional<std::string> cache_dir;
  std::optional<std::string> log_file;
  std::optional<std::string> log_level;
  std::optional<std::string> nvrtc;
};

/// Fills what the caller left unset from the environment, and then from the defaults. There is no
/// cache folder if the environment names no home.
Settings with_environment(Settings given);

}  // namespace srt::jit
