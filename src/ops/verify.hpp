// The `verify` operation: check the arguments, choose a launch plan, launch.
#pragma once

#include "ops/sample.hpp"
#include "shared/verify_params.hpp"

namespace srt::ops {

/// The values are those of sampling_rt_schedule.
enum class Schedule { automatic, in_turn, at_once };

struct VerifyCall {
  VerifyParams params;
  Route route{};
  Schedule schedule = Schedule::automatic;
};

/// Refuses what `sample` would, and unusable drafts or links.
void check_target_and_tree(const Spec& spec, const VerifyParams& params);

/// Judging nodes ahead of the walk wastes those past a rejection, so only one wave of blocks does.
u32 plan_judged_ahead(const VerifyParams& params, Capacity capacity);

/// On the memory of the kernel's own device.
void verify(const Kernel& kernel, VerifyCall call, CUstream stream);

/// On host memory, whatever the kernel's device. Returns when the tokens are there.
void verify_host(const Kernel& kernel, VerifyCall call);

}  // namespace srt::ops
