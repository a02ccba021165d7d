// What this machine offers a runtime, and the remedy for what it lacks.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "cpu/settings.hpp"
#include "jit/modules.hpp"

namespace srt::api {

nlohmann::ordered_json describe_system(jit::Modules& modules, const cpu::Settings& cpu);

}  // namespace srt::api
