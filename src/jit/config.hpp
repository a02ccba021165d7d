// The generated header through which a spec reaches its kernel.
#pragma once

#include <string>

#include "spec/spec.hpp"

namespace srt::jit {

/// The text of config.hpp. The field `logit_bias` becomes `Config::kLogitBias`, and so on.
std::string config_of(const Spec& spec);

}  // namespace srt::jit
