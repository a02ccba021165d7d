#include "tools/cli/device.hpp"

#include <charconv>

#include "common/error.hpp"
#include "common/text.hpp"
#include "driver/cuda.hpp"

namespace srt::cli {
namespace {

Device choose_automatically() {
  try {
    if (driver::Device::count() == 0) fail(Fault::unavailable, "no GPU is visible");
    fmt::print(stderr, "device: cuda:0 ({})\n", driver::Device::at(0).name);
    return {0};
  } catch (const Error& error) {
    fmt::print(stderr, "device: cpu, because {}\n", printable(error.what()));
    return {SAMPLING_RT_DEVICE_CPU};
  }
}

}  // namespace

Device choose_device(std::string_view text) {
  if (text == "auto") return choose_automatically();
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
