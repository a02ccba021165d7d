// The modules of each engine's plug-in. The plug-ins load these, and `prewarm --engine` builds
// them.
#pragma once

#include <string_view>
#include <vector>

#include "common/json.hpp"

namespace srt {

std::vector<std::string_view> engine_names();

/// The specs of a manifest. `server` has the model's `vocab` and `dtype`, and where the engine has
/// such a setting, `logprobs` (its mode), `rule`, `draft_dtype` and `draft_vocab`. With no rule
/// there is no speculation. Any other field is refused.
Json engine_specs(std::string_view engine, const Json& server);

}  // namespace srt
