// Seeded batches for `verify`, under every rule and with drafts of every form.
#pragma once

#include "tests/support/speculation.hpp"
#include "tests/support/stages.hpp"

namespace srt::test {

struct Speculation {
  sampling_rt_rule rule;
  Dtype dtype;
  std::size_t vocab;
  std::size_t nodes;
  std::size_t requests;
  std::size_t history;  ///< 0 for no mask, bias or penalties.
  bool tree = false;
  bool draft_logits = false;
  bool probs = false;
  unsigned stages = 0;
};

inline std::vector<Speculation> speculations() {
  constexpr auto kRejection = SAMPLING_RT_RULE_REJECTION;
  return {{kRejection, Dtype::bf16, 9001, 4, 100, 200},
          {SAMPLING_RT_RULE_TARGET_ONLY, Dtype::f16, 20011, 7, 20, 12000, true},
          {kRejection, Dtype::f32, 32000, 3, 30, 100, false, true},
          {kRejection, Dtype::f32, 20000, 5, 30, 0, false, false, true},
          {SAMPLING_RT_RULE_MATCH, Dtype::f32, 1111, 64, 10, 50, true},
          {SAMPLING_RT_RULE_MATCH, Dtype::bf16, 4096, 17, 20, 50},
          {kRejection, Dtype::bf16, 151936, 5, 9, 0},
          {SAMPLING_RT_RULE_BLOCK, Dtype::bf16, 9001, 5, 100, 200},
          {SAMPLING_RT_RULE_BLOCK, Dtype::f32, 300, 65, 20, 0, false, true},
          {SAMPLING_RT_RULE_TARGET_ONLY, Dtype::f32, 30, 256, 20, 50, true}};
}

/// Drafts are drawn from the target's own rows at another temperature, so that many are accepted.
struct Drafted {
  Drafted(const Speculation& wanted, std::uint64_t seed)
      : random(seed),
        rows(wanted.requests * wanted.nodes),
        logits(wanted.probs ? varied_probabilities(rows, wanted.vocab, wanted.dtype, random)
                            : varied_rows(rows, wanted.vocab, wanted.dtype, random)),
        parameters(wanted.requests, wanted.vocab, random),
        requests(wanted.requests, wanted.vocab, wanted.history, random, wanted.nodes),
        stages(requests, wanted.requests, seed),
        spec(verify_spec_of(logits, wanted.rule)),
        target(parameters.args()) {
    spec.bitmask = spec.logit_bias = spec.penalties = wanted.history != 0 ? 1 : 0;
    spec.input = wanted.probs ? SAMPLING_RT_PROBS : SAMPLING_RT_LOGITS;
    requests.fill(spec, target);
    stages.fill(wanted.stages, spec, target);

    sampling_rt::Spec drafter = spec_of(logits);
    drafter.input = spec.input;
    const Ask ask{.temperature = 0.6F, .top_k = 5000, .draws = 3};
    const Ids drawn = sample(kCpu, logits, drafter, args_of(ask)).tokens;
    for (std::size_t row = 0; row < rows; ++row) {
      const std::size_t node = row % wanted.nodes;
      const std::size_t parent = wanted.tree ? node / 2 - random.below(node / 2 + 1) / 2 : node - 1;
      parents.push_back(node == 0 ? -1 : static_cast<int>(parent));
      if (node == 0 && !wanted.tree) continue;
      const int usual = node == 0 ? 0 : drawn[3 * (row - node + parent) + node % 3];
      tokens.push_back(random.below(40) == 0 ? random.one_of({-1, -1, -3, 1 << 22}) : usual);
    }
    const auto nodes = static_cast<std::int32_t>(wanted.nodes);
    args = drafts_of(tokens, nodes, wanted.requests);
    if (wanted.tree) args.parents = sampling_rt::lists(parents.data(), nodes);
    if (wanted.rule != SAMPLING_RT_RULE_REJECTION && wanted.rule != SAMPLING_RT_RULE_BLOCK) return;
    args.draft_request_stride = nodes * logits.vocab;
    if (wanted.draft_logits) {
      spec.draft = SAMPLING_RT_LOGITS;
      args.draft_values = logits.data.data();
      args.draft_temperature = ask.temperature;
      args.draft_top_k = ask.top_k;
    } else {
      const Dtype dtype = wanted.history != 0 ? logits.dtype : Dtype::f32;
      spec.draft_dtype = tools::public_dtype(dtype);
      probs = filter(kCpu, logits, drafter, args_of({ask.temperature, ask.top_k}), dtype).rows;
      args.draft_values = probs.data.data();
      args.draft_normalized = dtype == Dtype::f32 && seed % 2 == 0 ? 1 : 0;
    }
  }

  [[nodiscard]] Verified verified(Route route) const {
    return verify(route, logits, spec, target, args);
  }

  Random random;
  std::size_t rows;
  Logits logits;
  VariedParameters parameters;
  VariedRequests requests;
  VariedStages stages;
  sampling_rt::Spec spec;
  SampleArgs target;
  VerifyArgs args;
  Ids tokens;
  Ids parents;
  Logits probs;
};

}  // namespace srt::test
