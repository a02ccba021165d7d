#include "tests/support/speculation.hpp"

#include <cmath>

namespace srt::test {

sampling_rt::Spec verify_spec_of(const Logits& target, sampling_rt_rule rule) {
  sampling_rt::Spec spec = spec_of(target);
  spec.op = SAMPLING_RT_OP_VERIFY;
  spec.rule = rule;
  return spec;
}

Verified verify(Route route, const Logits& logits, const sampling_rt::Spec& spec, SampleArgs target,
                VerifyArgs args) {
  if (target.logits == nullptr) target.logits = logits.data.data();
  if (target.batch == 0) target.batch = logits.rows / args.nodes;
  target.blocks_per_row = route.blocks_per_row;
  const auto requests = static_cast<std::size_t>(target.batch);
  const std::size_t slots = requests * static_cast<std::size_t>(args.nodes);
  const auto run = [&](sampling_rt_schedule schedule) {
    Verified verified{Ids(slots, -7), Ids(requests, -7), Ids(slots, -7),
                      std::vector(requests, ~0U)};
    target.tokens = verified.tokens.data();
    target.status = verified.status.data();
    args.accepted = verified.accepted.data();
    args.path = verified.path.data();
    args.schedule = schedule;
    route.kernel(spec).verify_host(target, args);
    return verified;
  };
  Verified in_turn = run(SAMPLING_RT_SCHEDULE_IN_TURN);
  for (const sampling_rt_schedule other :
       {SAMPLING_RT_SCHEDULE_AT_ONCE, SAMPLING_RT_SCHEDULE_AUTO}) {
    if (route.device != SAMPLING_RT_DEVICE_CPU && run(other) != in_turn)
      throw std::logic_error("the schedules differ");
  }
  return in_turn;
}

VerifyArgs drafts_of(const Ids& tokens, std::int64_t nodes, std::size_t requests) {
  VerifyArgs args;
  args.nodes = nodes;
  args.draft_tokens =
      sampling_rt::lists(tokens.data(), static_cast<std::int32_t>(tokens.size() / requests),
                         requests == 1 ? 0 : SAMPLING_RT_DENSE);
  return args;
}

Logits logits_for(std::vector<float> probabilities, std::int64_t vocab) {
  for (float& value : probabilities) value = std::log(value);
  return Logits::of(probabilities, vocab, Dtype::f32);
}

}  // namespace srt::test
