// From an operation's public arguments to its call. Sizes and dtypes are checked here.
#pragma once

#include <sampling_rt/sampling_rt.h>

#include "ops/sample.hpp"
#include "ops/topk.hpp"

namespace srt::api {

ops::SampleCall call_of(const Spec& spec, const sampling_rt_sample_args* given);
ops::TopKCall call_of(const Spec& spec, const sampling_rt_topk_args* given);

}  // namespace srt::api
