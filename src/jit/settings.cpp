#include "jit/settings.hpp"

#include <glob.h>

#include <filesystem>

#include "common/error.hpp"
#include "common/parallel.hpp"
#include "common/text.hpp"
#include "common/units.hpp"

namespace srt::jit {
namespace {

/// No shell has expanded a "~" or "~user" that a program, a Dockerfile or `--flag=~/x` gives.
std::string with_home(std::string_view name, const std::string& path) {
  if (!path.starts_with('~')) return path;
  const std::string user = path.substr(0, path.find('/'));
  glob_t found{};
  const bool known = ::glob(user.c_str(), GLOB_TILDE_CHECK, nullptr, &found) == 0;
  const std::string home = known ? found.gl_pathv[0] : "";
  ::globfree(&found);
  if (!known) reject(name, in_quotes(path), "a path whose ~ stands for a known home folder");
  return home + path.substr(user.size());
}

/// The caller's value or else the environment's, with the name to call it by.
struct Setting {
  Setting(const GivenSettings::Text& given, const char* field, const char* variable)
      : text(given ? given : environment(variable)), name(given ? field : variable) {}

  [[nodiscard]] GivenSettings::Text not_empty() const {
    if (text && text->empty()) reject(name, "empty", "unset or have a value");
    return text;
  }

  [[nodiscard]] GivenSettings::Text path() const {
    const GivenSettings::Text given = not_empty();
    return given ? std::optional(with_home(name, *given)) : std::nullopt;
  }

  template <class T, class Parse>
  void parse_into(T& target, Parse parse) const {
    if (text) target = parse(name, *text);
  }

  GivenSettings::Text text;
  const char* name;
};

/// So that a later change of working directory does not move the cache.
std::string absolute(const std::string& path) { return std::filesystem::absolute(path).string(); }

std::optional<std::string> default_cache_dir() {
  // The XDG specification has a relative path ignored.
  const auto xdg = environment("XDG_CACHE_HOME");
  if (xdg && xdg->starts_with('/')) return *xdg + "/sampling_rt";
  if (const auto home = environment("HOME")) return *home + "/.cache/sampling_rt";
  return std::nullopt;
}

}  // namespace

Settings with_environment(const GivenSettings& given) {
  Settings settings;
  settings.cache_dir = Setting(given.cache_dir, "cache_dir", "SAMPLING_RT_CACHE_DIR").path();
  if (!settings.cache_dir) settings.cache_dir = default_cache_dir();
  if (settings.cache_dir) settings.cache_dir = absolute(*settings.cache_dir);
  const Setting readonly(given.readonly_dirs, "readonly_dirs", "SAMPLING_RT_READONLY_DIRS");
  for (const std::string& folder : split(readonly.text.value_or(""), ':')) {
    if (!folder.empty())
      settings.readonly_dirs.push_back(absolute(with_home(readonly.name, folder)));
  }
  Setting(given.cache_size, "cache_size", "SAMPLING_RT_CACHE_SIZE")
      .parse_into(settings.cache_bytes, parse_size);
  Setting(given.lock_timeout, "lock_timeout", "SAMPLING_RT_LOCK_TIMEOUT")
      .parse_into(settings.lock_timeout, parse_duration);
  Setting(given.no_compile, "no_compile", "SAMPLING_RT_NO_COMPILE")
      .parse_into(settings.no_compile, parse_switch);
  Setting(given.allow_world_writable, "allow_world_writable", "SAMPLING_RT_ALLOW_WORLD_WRITABLE")
      .parse_into(settings.allow_world_writable, parse_switch);
  settings.log_file = Setting(given.log_file, "log_file", "SAMPLING_RT_LOG_FILE").path();
  settings.log_level = Setting(given.log_level, "log_level", "SAMPLING_RT_LOG_LEVEL").not_empty();
  settings.nvrtc = Setting(given.nvrtc, "nvrtc", "SAMPLING_RT_NVRTC").path();
  settings.cpu_threads = static_cast<unsigned>(hardware_threads());
  Setting(given.cpu_threads, "cpu_threads", "SAMPLING_RT_CPU_THREADS")
      .parse_into(settings.cpu_threads, parse_threads);
  settings.cpu_isa = Setting(given.cpu_isa, "cpu_isa", "SAMPLING_RT_CPU_ISA").not_empty();
  return settings;
}

}  // namespace srt::jit
