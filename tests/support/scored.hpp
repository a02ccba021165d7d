// Scoring the rows of a seeded batch through the public API.
#pragma once

#include "tests/support/reported.hpp"

namespace srt::test {

struct Scored {
  Reported reported;
  std::vector<std::uint32_t> status;
  std::vector<char> gradient;
};

/// `tokens` has as many for each row. A gradient is only for logits. run(spec, args, score) makes
/// the call.
template <class Run>
Scored scored(const ReportingBatch& batch, Widths widths, const Ids& tokens, bool with_gradient,
              Run run) {
  sampling_rt::Spec spec = batch.spec;
  spec.op = SAMPLING_RT_OP_SCORE;
  spec.gradient = spec.input == SAMPLING_RT_LOGITS ? 1 : 0;
  SampleArgs args = batch.args;
  if (spec.xtc == 0) args.seeds = {};
  args.draw_version = 0;
  if (spec.bans == 0 && spec.xtc == 0) args.positions = {};
  const std::size_t each = tokens.size() / batch.rows();
  Scored result{{spec, widths, batch.rows(), args, each}, std::vector(batch.rows(), ~0U), {}};
  args.status = result.status.data();
  sampling_rt::ScoreArgs score;
  score.tokens = sampling_rt::lists(tokens.data(), static_cast<std::int32_t>(each));
  std::vector<float> weights(tokens.size());
  for (std::size_t i = 0; i < weights.size(); ++i) weights[i] = static_cast<float>(i % 7) - 2.5F;
  if (with_gradient && spec.gradient != 0) {
    args.repetition_penalties = {};
    result.gradient.assign(batch.logits.data.size(), 7);
    score.gradient = result.gradient.data();
    score.logprob_gradient = weights.data();
    if (spec.entropy != 0) score.entropy_gradient = weights.data();
  }
  run(spec, args, score);
  return result;
}

inline Scored scored(Route route, const ReportingBatch& batch, Widths widths, const Ids& tokens,
                     bool with_gradient = false) {
  return scored(
      batch, widths, tokens, with_gradient,
      [&](const sampling_rt::Spec& spec, SampleArgs args, const sampling_rt::ScoreArgs& score) {
        args.blocks_per_row = route.blocks_per_row;
        route.kernel(spec).score_host(args, score);
      });
}

/// The drawn token twice, padding, at times a bad id, and then any tokens.
inline Ids tokens_to_score(const ReportingBatch& batch, const Ids& drawn, std::size_t each) {
  Random random(each);
  Ids tokens;
  for (const int token : drawn) {
    tokens.insert(tokens.end(), {token, -1, token, random.below(9) == 0 ? -2 : token / 2});
    while (tokens.size() % each != 0)
      tokens.push_back(
          static_cast<int>(random.below(static_cast<std::size_t>(batch.logits.vocab))));
  }
  return tokens;
}

}  // namespace srt::test
