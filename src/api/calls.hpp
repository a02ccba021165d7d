// From an operation's public arguments to its call. Sizes and dtypes are checked here.
#pragma once

#include <sampling_rt/sampling_rt.h>

#include "ops/filter.hpp"
#include "ops/sample.hpp"
#include "ops/topk.hpp"
#include "ops/verify.hpp"

namespace srt::api {

ops::SampleCall call_of(const Spec& spec, const sampling_rt_sample_args* given);
ops::FilterCall call_of(const Spec& spec, const sampling_rt_sample_args* sampling,
                        const sampling_rt_filter_args* given);
ops::VerifyCall call_of(const Spec& spec, const sampling_rt_sample_args* target,
                        const sampling_rt_verify_args* given);
ops::TopKCall call_of(const Spec& spec, const sampling_rt_topk_args* given);

}  // namespace srt::api
