// The fields of a spec that a call's scalar parameters need.
#pragma once

#include "ops/inputs.hpp"
#include "spec/fields.hpp"

namespace srt::tools {

inline void turn_on_features(const sampling_rt_sample_args& args, sampling_rt_spec& spec) {
  for_each_row(ops::kSampleArgsInputs, [&]<class Input>(const Input& input) {
    if constexpr (!ops::IsList<Input>) {
      if (input.rules.feature && !ops::is_off(input, args.*input.scalar))
        spec.*feature_field(input.rules.feature).given = 1;
    }
  });
}

}  // namespace srt::tools
