// The tie rule that keeps equal values at the top-k cut, and splits them at top-p.
#include "tests/support/agreement.hpp"

namespace srt::test {
namespace {

sampling_rt::Spec top_k_ties(const Logits& logits, const char* chain) {
  sampling_rt::Spec spec = spec_of(logits, chain);
  spec.ties = SAMPLING_RT_TIES_TOP_K;
  return spec;
}

ON_CPU_AND_GPU(top_k_rule, "the top_k tie rule keeps ties at top-k, and splits them at top-p") {
  using Tokens = std::set<std::int32_t>;
  // At a temperature of 1 their probabilities are 2, 1, 1, 1, 1 and 0.5 in 6.5.
  const float step = std::log(2.0F);
  const Logits logits = Logits::of(std::vector{step, 0.0F, 0.0F, 0.0F, 0.0F, -step}, 6, Dtype::f32);
  const auto support = [&](const char* chain, Ask ask, bool exact = false) {
    ask.draws = 2000;
    SampleArgs args = args_of(ask);
    args.exact_top_k = exact ? 1 : 0;
    return sample(route, logits, top_k_ties(logits, chain), args).support();
  };
  CHECK(support("hf", {.top_k = 2}) == Tokens{0, 1, 2, 3, 4});
  CHECK(support("hf", {.top_k = 2}, true) == Tokens{0, 1});
  CHECK(support("hf", {.top_p = 0.55F}) == Tokens{0, 1, 2});
  // Top-p sees the mass of all five, of which four have 5 / 6.
  CHECK(support("hf", {.top_k = 2, .top_p = 0.8F}) == Tokens{0, 1, 2, 3});
  // Top-k brings back no tie that top-p has cut, and neither does a temperature that comes last.
  CHECK(support("joint", {.top_k = 2, .top_p = 0.55F}) == Tokens{0, 1, 2});
  CHECK(support("llamacpp", {.temperature = 2, .top_k = 2, .top_p = 0.6F}) == Tokens{0, 1, 2});
}

TEST_CASE("the top_k tie rule passes the audit on rows and parameters of every kind") {
  for (std::uint64_t seed = 0; const char* chain : kPresets) {
    CAPTURE(chain);
    Random random(seed++);
    const Logits logits = varied_rows(8 * kRowKinds, 1111, Dtype::bf16, random);
    const VariedParameters parameters(8 * kRowKinds, 1111, random);
    SampleArgs args = parameters.args();
    args.seeds = {};
    args.draws = 50;
    CHECK(audit_of_draws(kCpu, logits, top_k_ties(logits, chain), args).passed == 1);
  }
}

std::vector<Trial> tie_trials(std::size_t variants, std::size_t rows) {
  std::vector<Trial> trials;
  for (std::size_t variant = 0; variant < variants; ++variant) {
    for (const bool by_proposals : {false, true})
      trials.push_back({20011, rows, variant, variant, 1, false, by_proposals, true});
  }
  return trials;
}

TEST_CASE("gpu: every route gives the CPU's token under the top_k tie rule", "[gpu]") {
  CHECK(disagreements(gpu_routes(), tie_trials(5, 40 * kRowKinds)) == kNone);
}

TEST_CASE("emulated: every route gives the CPU's token under the top_k tie rule", "[emulated]") {
  CHECK(disagreements(emulated_routes(), tie_trials(1, 4 * kRowKinds), 1) == kNone);
}

}  // namespace
}  // namespace srt::test
