// The `verify` operation. ops/run.hpp says what its members are for.
#pragma once

#include "core/verify_params.hpp"
#include "ops/run.hpp"

namespace srt::ops {

struct Verify {
  static constexpr Op kOp = Op::verify;

  Verify(const Spec& spec, const sampling_rt_sample_args& target,
         const sampling_rt_verify_args& args);

  Arrays arrays(const Spec& spec);
  void run_on_cpu(const Spec& spec, const cpu::Settings& settings) const;
  void launch(const Spec& spec, const OnGpu& gpu, CUstream stream);

  /// The part of `arrays` that an audit needs: the target, the drafts and the links.
  Arrays target_and_tree(const Spec& spec);

  VerifyParams params{};
  Route route;
  sampling_rt_schedule schedule;
};

}  // namespace srt::ops
