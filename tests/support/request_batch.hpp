// Seeded batches for `sample` and `filter`, with masks, bias and penalties in many combinations.
#pragma once

#include "tests/support/stages.hpp"

namespace srt::test {

enum : unsigned {
  kMask = 1,
  kBias = 2,
  kPenalties = 4,
  kAll = 7,
  kProbs = 8,
  kBans = 16,
  kEntropy = 32,
  kKept = 64
};

struct Combination {
  Dtype dtype;
  std::size_t vocab;
  unsigned features;
  sampling_rt_logprobs logprobs;
  std::size_t history;
  std::size_t rows = 6 * kRowKinds;
  const char* chain = "hf";
  bool all_ties = false;
  unsigned stages = 0;
};

/// The longest histories have more distinct tokens than the kernel's table, and the largest
/// vocabularies more tokens than its window.
inline std::vector<Combination> combinations() {
  constexpr auto kRaw = SAMPLING_RT_LOGPROBS_RAW;
  constexpr auto kProcessed = SAMPLING_RT_LOGPROBS_PROCESSED;
  return {{Dtype::f32, 9001, kAll, kProcessed, 300},
          {Dtype::bf16, 32000, kAll, kRaw, 20000, 3 * kRowKinds, "vllm"},
          {Dtype::f32, 20011, kProbs | kMask, kProcessed, 0, 6 * kRowKinds, "joint", true},
          {Dtype::bf16, 9000, kProbs, kRaw, 0, 6 * kRowKinds, "llamacpp"},
          {Dtype::f16, 111, kBias, kRaw, 40},
          {Dtype::f16, 50257, kPenalties, kProcessed, 30000, 2 * kRowKinds, "mlx", true},
          {Dtype::bf16, 4096, kMask, SAMPLING_RT_LOGPROBS_NONE, 0},
          {Dtype::f32, 151936, kAll, SAMPLING_RT_LOGPROBS_NONE, 131072, kRowKinds},
          {Dtype::bf16, 262208, kAll, kRaw, 2048, kRowKinds},
          {Dtype::bf16, 1 << 20, kAll, kProcessed, 5000, 5}};
}

struct RequestBatch {
  RequestBatch(const Combination& wanted, std::uint64_t seed)
      : random(seed),
        logits((wanted.features & kProbs) != 0
                   ? varied_probabilities(wanted.rows, wanted.vocab, wanted.dtype, random)
                   : varied_rows(wanted.rows, wanted.vocab, wanted.dtype, random)),
        parameters(wanted.rows, wanted.vocab, random),
        requests(wanted.rows, wanted.vocab, wanted.history, random),
        stages(requests, wanted.rows, seed),
        spec(spec_of(logits, wanted.chain, wanted.all_ties)),
        args(parameters.args()) {
    spec.bitmask = (wanted.features & kMask) != 0 ? 1 : 0;
    spec.logit_bias = (wanted.features & kBias) != 0 ? 1 : 0;
    spec.penalties = (wanted.features & kPenalties) != 0 ? 1 : 0;
    spec.input = (wanted.features & kProbs) != 0 ? SAMPLING_RT_PROBS : SAMPLING_RT_LOGITS;
    requests.fill(spec, args);
    stages.fill(wanted.stages, spec, args);
    with_logprobs = spec;
    with_logprobs.logprobs = wanted.logprobs;
  }

  [[nodiscard]] Served served(Route route, std::int32_t top_count) const {
    SampleArgs own = args;
    own.top_count = with_logprobs.logprobs == SAMPLING_RT_LOGPROBS_NONE ? 0 : top_count;
    return serve(route, logits, with_logprobs, own);
  }

  [[nodiscard]] Filtered filtered(Route route, bool to_logits) const {
    sampling_rt::Spec own = spec;
    own.output = to_logits ? SAMPLING_RT_LOGITS : SAMPLING_RT_PROBS;
    return filter(route, logits, own, args, to_logits ? logits.dtype : Dtype::f32);
  }

  Random random;
  Logits logits;
  VariedParameters parameters;
  VariedRequests requests;
  VariedStages stages;
  sampling_rt::Spec spec;
  sampling_rt::Spec with_logprobs;
  SampleArgs args;
};

}  // namespace srt::test
