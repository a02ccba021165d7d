// The `topk` operation. ops/run.hpp says what its members are for.
#pragma once

#include "core/topk_params.hpp"
#include "ops/run.hpp"

namespace srt::ops {

struct TopK {
  static constexpr Op kOp = Op::topk;

  TopK(const Spec& spec, const sampling_rt_topk_args& args);

  Arrays arrays(const Spec& spec);
  void run_on_cpu(const Spec& spec, const cpu::Settings& settings) const;
  void launch(const Spec& spec, const OnGpu& gpu, CUstream stream) const;

  TopKParams params{};
  Route route;
};

}  // namespace srt::ops
