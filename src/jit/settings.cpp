#include "jit/settings.hpp"

#include <filesystem>

#include "common/error.hpp"
#include "common/text.hpp"

namespace srt::jit {
namespace {

void fill(std::optional<std::string>& setting, const char* field, const char* variable) {
  if (setting && setting->empty()) reject(field, "empty", "unset or have a value");
  if (!setting) setting = environment(variable);
}

std::optional<std::string> default_cache_dir() {
  // The XDG specification has a relative path ignored.
  const auto xdg = environment("XDG_CACHE_HOME");
  if (xdg && xdg->starts_with('/')) return *xdg + "/sampling_rt";
  if (const auto home = environment("HOME")) return *home + "/.cache/sampling_rt";
  return std::nullopt;
}

}  // namespace

Settings with_environment(Settings given) {
  fill(given.cache_dir, "cache_dir", "SAMPLING_RT_CACHE_DIR");
  fill(given.log_file, "log_file", "SAMPLING_RT_LOG_FILE");
  fill(given.log_level, "log_level", "SAMPLING_RT_LOG_LEVEL");
  fill(given.nvrtc, "nvrtc", "SAMPLING_RT_NVRTC");
  if (!given.cache_dir) given.cache_dir = default_cache_dir();
  // So that a later change of working directory does not move the cache.
  if (given.cache_dir) given.cache_dir = std::filesystem::absolute(*given.cache_dir).string();
  return given;
}

}  // namespace srt::jit
