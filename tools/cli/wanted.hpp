// What `sampling-rt prewarm` is asked for: by a manifest, logs, a model's config and flags.
#pragma once

#include "common/json.hpp"
#include "tools/cli/commands.hpp"

namespace srt::cli {

/// All of them as one manifest.
Json manifest_for(const PrewarmCommand& command);

}  // namespace srt::cli
