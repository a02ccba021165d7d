#include "api/system.hpp"

#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/error.hpp"
#include "common/fork.hpp"
#include "common/json.hpp"
#include "common/text.hpp"
#include "common/units.hpp"
#include "cpu/simd/passes.hpp"
#include "ops/kernel.hpp"

namespace srt::api {
namespace {

/// Runs a probe that fills `part`. If it fails, `part` says why and what to do.
template <class Probe>
Json probed(Probe probe) {
  Json part{{"ok", true}};
  try {
    probe(part);
  } catch (const Error& error) {
    part["ok"] = false;
    part["problem"] = error.what();
  }
  return part;
}

void check_room(const std::filesystem::path& path, std::string_view consequence) {
  constexpr std::uintmax_t kLeast = 1 << 20;  // A few modules.
  std::error_code error;
  const std::filesystem::space_info space = std::filesystem::space(path, error);
  const std::uintmax_t left = ::geteuid() == 0 ? space.free : space.available;
  if (error || space.capacity == 0 || left >= kLeast) return;
  fail(Fault::io_failed, "its disk is full ({} free), so {}; make room", size_name(left),
       consequence);
}

void probe_cache(jit::Modules& modules, Json& part) {
  const jit::Settings& settings = modules.settings();
  if (!settings.cache_dir)
    fail(Fault::io_failed, "there is no home folder; set SAMPLING_RT_CACHE_DIR");
  part["path"] = *settings.cache_dir;
  modules.check_trust();
  std::filesystem::path existing = *settings.cache_dir;
  while (::access(existing.c_str(), F_OK) != 0 && existing.has_relative_path()) {
    existing = existing.parent_path();
  }
  if (::access((existing / ".").c_str(), W_OK | X_OK) != 0) {
    fail(Fault::io_failed, "{} is not a writable folder; set SAMPLING_RT_CACHE_DIR to one",
         in_quotes(existing.string()));
  }
  check_room(existing, "modules cannot be stored");
}

Json describe_device(int ordinal, const std::vector<int>& compilable) {
  return probed([&](Json& part) {
    part["ordinal"] = ordinal;
    const driver::Device device = driver::Device::at(ordinal);
    part["name"] = device.name;
    part["arch"] = arch_name(device.arch);
    part["multiprocessors"] = device.multiprocessors;
    ops::check_supported(device);
    std::vector<int> runs = compatible_archs(device.arch);
    runs.push_back(device.arch);
    if (!compilable.empty() && std::ranges::find_first_of(runs, compilable) == runs.end()) {
      fail(Fault::unavailable, "this NVRTC does not know the GPU; install a newer one");
    }
  });
}

}  // namespace

Json describe_system(jit::Modules& modules, const cpu::Settings& cpu) {
  const ForkGuard guard;
  std::optional<int> driver_version;
  std::vector<int> compilable;
  int device_count = 0;
  Json system{{"version", SAMPLING_RT_VERSION}};
  system["driver"] = probed([&](Json& part) {
    driver_version = driver::version();
    part["cuda"] = driver::version_name(*driver_version);
    device_count = driver::Device::count();
  });
  system["nvrtc"] = probed([&](Json& part) {
    const driver::Nvrtc& nvrtc = modules.compiler();
    part["version"] = driver::version_name(nvrtc.version());
    part["path"] = nvrtc.path();
    compilable = nvrtc.architectures();
    for (const int arch : compilable) part["archs"].push_back(arch_name(arch));
    if (driver_version) jit::check_driver_runs(nvrtc.version(), *driver_version);
  });
  if (modules.settings().no_compile) compilable.clear();  // What NVRTC knows is then no matter.
  system["devices"] = Json::array();
  for (int ordinal = 0; ordinal < device_count; ++ordinal) {
    system["devices"].push_back(describe_device(ordinal, compilable));
  }
  system["cpu"] = {{"ok", true}, {"isa", cpu.passes->name}, {"threads", cpu.threads}};
  system["cache"] = probed([&](Json& part) { probe_cache(modules, part); });
  system["readonly_dirs"] = Json::array();
  for (const std::string& folder : modules.settings().readonly_dirs) {
    system["readonly_dirs"].push_back(probed([&](Json& part) {
      part["path"] = folder;
      if (::access((folder + "/.").c_str(), R_OK | X_OK) == 0) return;
      fail(Fault::io_failed, "it is not a readable folder; mount it, or run chmod -R a+rX on it");
    }));
  }
  if (const std::optional<std::string>& log = modules.settings().log_file) {
    system["log"] = probed([&](Json& part) {
      part["path"] = *log;
      check_room(*log, "events are lost");
    });
  }
  system["no_compile"] = modules.settings().no_compile;
  return system;
}

}  // namespace srt::api
