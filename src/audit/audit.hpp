// Checks tokens against the logits they were drawn from. docs/audit.md has the method.
#pragma once

#include <cstdint>

#include "ops/sample.hpp"
#include "ops/verify.hpp"

namespace srt::audit {

/// A right sampler's p-value is below this at most this often.
constexpr double kSignificance = 1e-6;

/// The values are those of sampling_rt_check.
enum class Check { skipped, passed, failed };

struct Report {
  bool conclusive = false;
  std::uint64_t draws = 0;
  std::uint64_t out_of_range = 0;
  std::uint64_t violations = 0;
  double allowed_mean = 0;
  std::uint64_t divergences = 0;
  double expected_divergences = 0;
  double p_value = 1;
  Check replay = Check::skipped;
  Check per_row_parameters = Check::skipped;
  Check logprobs = Check::skipped;

  [[nodiscard]] bool passed() const {
    return out_of_range == 0 && violations == 0 && p_value >= kSignificance &&
           replay != Check::failed && per_row_parameters != Check::failed &&
           logprobs != Check::failed;
  }
};

/// Checks another sampler's tokens, which are in call.params.tokens. All memory is the host's.
Report check_tokens(const Spec& spec, ops::Sample call);

/// Draws into call.params.tokens, and checks the draws. All memory is the host's.
Report check_kernel(const ops::Kernel& kernel, const ops::Sample& call);

/// Checks any verifier's tokens, which are in call.params.tokens. All memory is the host's.
Report check_verified(const Spec& spec, ops::Verify call);

}  // namespace srt::audit
