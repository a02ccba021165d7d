#include "tools/cli/device.hpp"

#include <charconv>

#include "common/error.hpp"
#include "common/text.hpp"

namespace srt::cli {
namespace {

Device choose_automatically(const sampling_rt::Runtime& runtime) {
  const Json system = Json::parse(runtime.describe_system());
  std::string problem = system["driver"].value("problem", "no GPU is visible");
  for (const Json& device : system["devices"]) {
    if (device["ok"] == true) {
      const Device chosen{device["ordinal"].get<std::int32_t>()};
      fmt::print(stderr, "device: {} ({})\n", chosen.name(), device["name"].get<std::string>());
      return chosen;
    }
    problem = device["problem"];
  }
  fmt::print(stderr, "device: cpu, because {}\n", printable(problem));
  return {SAMPLING_RT_DEVICE_CPU};
}

}  // namespace

Device choose_device(const sampling_rt::Runtime& runtime, std::string_view text) {
  if (text == "auto") return choose_automatically(runtime);
  if (text == "cpu") return {SAMPLING_RT_DEVICE_CPU};
  if (text == "cuda") return {0};
  constexpr std::string_view kPrefix = "cuda:";
  std::int32_t ordinal = -1;
  const char* end = text.data() + text.size();
  if (!text.starts_with(kPrefix) ||
      std::from_chars(text.data() + kPrefix.size(), end, ordinal).ptr != end || ordinal < 0) {
    reject("--device", in_quotes(text), "auto, cpu, cuda or cuda:N");
  }
  return {ordinal};
}

Json modules_of(const sampling_rt::Runtime& runtime) {
  const sampling_rt::Stats stats = runtime.stats();
  return {{"built", stats.built}, {"reused", stats.reused_from_memory + stats.reused_from_disk}};
}

}  // namespace srt::cli
