// The width and the dtype of a Hugging Face model's logits.
#pragma once

#include <string>

#include "common/json.hpp"

namespace srt::cli {

/// Which has the last word on the width, where the two differ.
enum class Source { weights, config };

/// Adds `vocab` and `dtype` to a spec that lacks them. `path` is a config.json, or a model's
/// folder, whose weights then settle what the config leaves open. Anything assumed is noted on
/// standard error, and a width that stays in doubt is refused.
void fill_from_model(const std::string& path, Json& spec, Source source);

}  // namespace srt::cli
