// sampling-rt doctor.
#include <fmt/format.h>

#include "common/json.hpp"
#include "common/text.hpp"
#include "tools/cli/commands.hpp"

namespace srt::cli {
namespace {

/// Prints one part of the system, with those of `fields` that it has.
void print(std::string_view label, const Json& part,
           std::initializer_list<std::pair<const char*, const char*>> fields) {
  std::string line = fmt::format("{:8}{:9}", label, part["ok"].get<bool>() ? "ok" : "PROBLEM");
  for (const auto& [field, prefix] : fields) {
    if (part.contains(field)) line += prefix + part[field].get<std::string>() + "  ";
  }
  line += part.value("problem", "");
  fmt::print("{}\n", printable(line.substr(0, line.find_last_not_of(' ') + 1)));
}

}  // namespace

int doctor(const Common& common) {
  Json system = Json::parse(common.runtime().describe_system());
  const auto ok = [](const Json& part) { return part["ok"].get<bool>(); };
  const Json& devices = system["devices"];
  const bool no_compile = system["no_compile"];
  const bool can_prewarm = !no_compile && ok(system["nvrtc"]) && ok(system["cache"]);
  const bool can_use_gpu =
      (no_compile || ok(system["nvrtc"])) && std::any_of(devices.begin(), devices.end(), ok);
  if (common.json) {
    system["can_prewarm"] = can_prewarm;
    system["can_use_gpu"] = can_use_gpu;
    fmt::print("{}\n", one_line(system));
    return 0;
  }
  fmt::print("sampling_rt {}\n", sampling_rt_version());
  print("driver", system["driver"], {{"cuda", "CUDA "}});
  print("nvrtc", system["nvrtc"], {{"version", ""}, {"path", ""}});
  for (const Json& device : devices) {
    print(fmt::format("cuda:{}", device["ordinal"].get<int>()), device,
          {{"name", ""}, {"arch", ""}});
  }
  print("cpu", system["cpu"], {{"isa", ""}});
  for (const Json& folder : system["readonly_dirs"]) print("layer", folder, {{"path", ""}});
  print("cache", system["cache"], {{"path", ""}});
  if (system.contains("log")) print("log", system["log"], {{"path", ""}});
  if (no_compile)
    fmt::print("No-compile mode is on, so only cached modules are used and NVRTC is not needed.\n");
  fmt::print("This machine can sample on {}, and {} prewarm a cache.\n",
             can_use_gpu ? "the GPU and the CPU" : "the CPU only", can_prewarm ? "can" : "cannot");
  return 0;
}

}  // namespace srt::cli
