// Verifying drafts through the public API.
#pragma once

#include "tests/support/requests.hpp"

namespace srt::test {

using sampling_rt::VerifyArgs;

inline constexpr std::array<sampling_rt_rule, 3> kRules{
    SAMPLING_RT_RULE_REJECTION, SAMPLING_RT_RULE_TARGET_ONLY, SAMPLING_RT_RULE_MATCH};

struct Verified {
  Ids tokens;
  Ids accepted;
  Ids path;
  std::vector<std::uint32_t> status;

  bool operator==(const Verified&) const = default;
};

sampling_rt::Spec verify_spec_of(const Logits& target, sampling_rt_rule rule);

/// The outputs are filled in, and so are the logits and the batch unless given. On a GPU it runs
/// every schedule, and throws if they differ.
Verified verify(Route route, const Logits& logits, const sampling_rt::Spec& spec, SampleArgs target,
                VerifyArgs args);

/// For `nodes` in each request, with as many drafts as `tokens` then has for each of `requests`.
VerifyArgs drafts_of(const Ids& tokens, std::int64_t nodes, std::size_t requests = 1);

/// The logits of these probabilities, in rows of `vocab`.
Logits logits_for(std::vector<float> probabilities, std::int64_t vocab);

}  // namespace srt::test
