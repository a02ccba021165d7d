// Where a command runs, and what it took to run there.
#pragma once

#include <fmt/format.h>

#include <sampling_rt/sampling_rt.hpp>

#include "common/json.hpp"

namespace srt::cli {

struct Device {
  std::int32_t number;

  [[nodiscard]] std::string name() const {
    return number == SAMPLING_RT_DEVICE_CPU ? "cpu" : fmt::format("cuda:{}", number);
  }
};

/// From the text of --device. With "auto", it says on standard error which it took.
Device choose_device(const sampling_rt::Runtime& runtime, std::string_view text);

/// The counts `built` and `reused`.
Json modules_of(const sampling_rt::Runtime& runtime);

}  // namespace srt::cli
