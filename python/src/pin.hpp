// The specs that a Sampler holds its calls to. The GIL guards them.
#pragma once

#include <string>

#include "arguments.hpp"

namespace srt::python {

/// The canonical JSON of a spec's JSON, as the keyword `pinned` takes it. It enters the manifest.
std::string pin(const std::string& spec);

/// Gives the spec that a call implies all the features of the keyword `pinned`, if that is set.
/// Refuses a call that the pinned module cannot serve.
void widen_to_pinned(const Arguments& given, sampling_rt_spec& implied);

}  // namespace srt::python
