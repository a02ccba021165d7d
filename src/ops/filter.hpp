// The `filter` operation. ops/run.hpp says what its members are for.
#pragma once

#include "core/sample_params.hpp"
#include "ops/run.hpp"

namespace srt::ops {

struct Filter {
  static constexpr Op kOp = Op::filter;

  Filter(const Spec& spec, const sampling_rt_sample_args& rows,
         const sampling_rt_filter_args& args);

  Arrays arrays(const Spec& spec);
  void run_on_cpu(const Spec& spec, const cpu::Settings& settings) const;
  void launch(const Spec& spec, const OnGpu& gpu, CUstream stream) const;

  FilterParams params{};
  Route route;
};

}  // namespace srt::ops
