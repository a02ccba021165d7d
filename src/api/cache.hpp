// Looking after the cache folders, with no runtime.
#pragma once

#include <sampling_rt/sampling_rt.h>

#include "common/json.hpp"
#include "jit/settings.hpp"

namespace srt::api {

Json describe_cache(const jit::Settings& settings);
Json prune_cache(const jit::Settings& settings, const sampling_rt_prune_args& args);

}  // namespace srt::api
