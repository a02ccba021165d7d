// The `score` operation. ops/run.hpp says what its members are for.
#pragma once

#include "core/score_params.hpp"
#include "ops/run.hpp"

namespace srt::ops {

struct Score {
  static constexpr Op kOp = Op::score;

  Score(const Spec& spec, const sampling_rt_sample_args& rows, const sampling_rt_score_args& args);

  Arrays arrays(const Spec& spec);
  void run_on_cpu(const Spec& spec) const;
  void launch(const Spec& spec, const OnGpu& gpu, CUstream stream) const;

  ScoreParams params{};
  Route route;
};

}  // namespace srt::ops
