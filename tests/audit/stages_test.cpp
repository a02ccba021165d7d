// The audit of the extra stages and of the steps that read the history in order.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "ops/inputs.hpp"
#include "tests/support/reported.hpp"
#include "tests/support/speculation.hpp"

namespace srt::test {
namespace {

using sampling_rt::AuditReport;
using sampling_rt::lists;

/// Its chain is `chain`, and it has min_keep and every step of the history.
sampling_rt::Spec staged_spec(const Logits& logits, const char* chain) {
  sampling_rt::Spec spec = spec_of(logits, chain);
  spec.min_keep = spec.penalty_last_n = spec.dry = spec.no_repeat_ngram = 1;
  return spec;
}

constexpr const char* kEveryStage =
    "top_n_sigma,top_k,typical_p,top_p,min_p,epsilon_cutoff,eta_cutoff,xtc,dynatemp,temperature";

/// `args` gives the parameters and any outputs other than the tokens.
AuditReport audit_of(const Logits& logits, const sampling_rt::Spec& spec, SampleArgs args,
                     Ids tokens) {
  args.logits = logits.data.data();
  args.batch = logits.rows;
  args.draws = std::ssize(tokens) / logits.rows;
  args.tokens = tokens.data();
  return sampling_rt::audit_tokens(spec, args);
}

/// Any stages in any order, with usual and extreme parameters, on one row of any kind.
struct RandomChain {
  explicit RandomChain(std::uint64_t seed)
      : random(seed),
        vocab(random.one_of<std::size_t>({1, 2, 3, 7, 7, 40, 40, 300, 300, 2500})),
        logits(varied_rows(1, vocab, kDtypes[random.below(3)], random, seed % kRowKinds)) {
    choose_stages();
    spec = staged_spec(logits, chain.c_str());
    spec.ties = random.one_of<sampling_rt_ties>(
        {SAMPLING_RT_TIES_FIRST, SAMPLING_RT_TIES_ALL, SAMPLING_RT_TIES_TOP_K});
    spec.logprobs = random.one_of<sampling_rt_logprobs>(
        {SAMPLING_RT_LOGPROBS_PROCESSED, SAMPLING_RT_LOGPROBS_PROCESSED,
         SAMPLING_RT_LOGPROBS_SCALED, SAMPLING_RT_LOGPROBS_RAW});
    spec.entropy = spec.kept = 1;
    args.min_keep = random.one_of({1, 1, 1, 0, 2, 3, 20, 1 << 20});
    args.exact_top_k = random.one_of({0, 0, 1});
    if (random.below(2) == 0) choose_history();
    args.seed = seed;
    args.logits = logits.data.data();
    args.batch = 1;
  }

  void choose_stages() {
    std::vector<std::string> stages;
    const std::size_t one_in = 1 + random.below(4);
    const auto takes = [&](const char* stage, bool always = false) {
      if (!always && random.below(one_in) != 0) return false;
      stages.emplace(stages.begin() + static_cast<int>(random.below(stages.size() + 1)), stage);
      return true;
    };
    takes("temperature", true);
    args.temperature = random.one_of({1.0F, 0.7F, 1.5F, 4.0F, 4.0F, 0.05F, 0.0F, 1e-30F, 1e37F});
    if (takes("top_k")) args.top_k = random.one_of({0, 1, 2, 5, 30, 200, 2000});
    if (takes("top_p")) args.top_p = random.one_of({1.0F, 0.999F, 0.95F, 0.9F, 0.5F, 1e-20F});
    if (takes("min_p")) args.min_p = random.one_of({0.0F, 1e-42F, 1e-4F, 0.05F, 0.5F, 1.0F});
    if (takes("top_n_sigma"))
      args.top_n_sigma = random.one_of({-1.0F, 1e-20F, 0.5F, 1.0F, 2.0F, 4.0F, 1e30F});
    if (takes("typical_p"))
      args.typical_p = random.one_of({1.0F, 0.999F, 0.9F, 0.5F, 0.2F, 1e-20F});
    if (takes("epsilon_cutoff"))
      args.epsilon_cutoff = random.one_of({0.0F, 1e-42F, 3e-4F, 0.01F, 0.25F, 1.0F});
    if (takes("eta_cutoff"))
      args.eta_cutoff = random.one_of({0.0F, 1e-42F, 3e-4F, 0.01F, 0.25F, 1.0F});
    if (takes("xtc")) {
      args.xtc_probability = random.one_of({0.0F, 0.3F, 0.5F, 1.0F, 1.0F});
      args.xtc_threshold = random.one_of({0.0F, 1e-42F, 1e-3F, 0.02F, 0.1F, 0.5F, 0.6F});
    }
    if (takes("dynatemp")) {
      args.dynatemp_range = random.one_of({0.0F, 0.3F, 0.5F, 1.0F, 5.0F, 3e38F});
      args.dynatemp_exponent = random.one_of({1.0F, 1.0F, 0.0F, 0.1F, 2.0F, 300.0F});
      const auto dynatemp = std::ranges::find(stages, "dynatemp");
      const auto temperature = std::ranges::find(stages, "temperature");
      if (temperature < dynatemp) std::iter_swap(temperature, dynatemp);
    }
    chain = fmt::format("{}", fmt::join(stages, ","));
  }

  /// The text loops over a few tokens, among them the likeliest, with slips and padding.
  void choose_history() {
    const std::vector<float> values = logits.values();
    Ids loop{static_cast<int>(std::ranges::max_element(values) - values.begin())};
    for (std::size_t more = random.below(5); more > 0; --more)
      loop.push_back(static_cast<int>(random.below(vocab)));
    const auto slips = random.one_of<std::size_t>({3, 20, 1000});
    std::size_t at = 0;
    for (Ids* part : {&prompt, &output}) {
      part->resize(random.one_of<std::size_t>({1, 2, 9, 40, 400}));
      for (int& id : *part) {
        id = random.below(6) == 0
                 ? -1
                 : loop[(random.below(slips) == 0 ? random.bits() : at++) % loop.size()];
      }
    }
    breakers = {-1, random.one_of({-1, loop.back(), static_cast<int>(random.below(vocab))})};
    args.prompt_tokens = lists(prompt.data(), static_cast<int>(prompt.size()));
    args.output_tokens = lists(output.data(), static_cast<int>(output.size()));
    args.dry_breakers = lists(breakers.data(), 2);
    args.repetition_penalty = random.one_of({1.0F, 1.3F});
    args.frequency_penalty = random.one_of({0.0F, 0.2F});
    args.presence_penalty = random.one_of({0.0F, -0.5F});
    args.penalty_last_n = random.one_of({-1, 0, 1, 5, 45, 5000});
    args.dry_multiplier = random.one_of({0.0F, 0.01F, 0.8F});
    args.dry_base = random.one_of({1.0F, 1.01F, 1.75F});
    args.dry_allowed_length = random.one_of({1, 2, 5, 256});
    args.no_repeat_ngram_size = random.one_of({0, 0, 0, 1, 2, 4, 256});
  }

  [[nodiscard]] std::string text() const {
    std::string all = fmt::format("{} vocab={} ties={}", chain, vocab, spec.ties);
    for_each_row(ops::kSampleArgsInputs, [&]<class Input>(const Input& input) {
      if constexpr (!ops::IsList<Input>) {
        if (!ops::is_off(input, args.*input.scalar))
          all += fmt::format(" {}={}", input.name, args.*input.scalar);
      }
    });
    return all;
  }

  Random random;
  std::size_t vocab;
  Logits logits;
  std::string chain;
  sampling_rt::Spec spec = spec_of(logits);
  SampleArgs args;
  Ids prompt;
  Ids output;
  Ids breakers;
};

void audit_random_chains(std::uint64_t first_seed, std::uint64_t end) {
  for (std::uint64_t seed = first_seed; seed < end; ++seed) {
    RandomChain trial(seed);
    Ids tokens(100);
    trial.args.draws = std::ssize(tokens);
    trial.args.tokens = tokens.data();
    const Reported outputs(trial.spec, {3, 5, seed % 2 == 0}, tokens.size(), trial.args);
    const AuditReport own = kCpu.kernel(trial.spec).audit(trial.args);
    const AuditReport foreign = sampling_rt::audit_tokens(trial.spec, trial.args);
    CAPTURE(trial.text(), seed % kRowKinds, own.violations, own.p_value, own.logprobs);
    CHECK((own.passed == 1 && foreign.passed == 1 && own.logprobs == SAMPLING_RT_CHECK_PASSED &&
           own.per_row_parameters == SAMPLING_RT_CHECK_PASSED));
  }
}

TEST_CASE("staged audit: the CPU passes with any chain, tie rule, row and history") {
  audit_random_chains(0, 4000);
}

TEST_CASE("staged audit: the CPU passes with very many more chains", "[.]") {
  audit_random_chains(4000, 100'000);
}

TEST_CASE("staged audit: an invalid parameter of a stage makes its row greedy") {
  const Logits logits = logits_for({0.4F, 0.3F, 0.3F, 0.4F, 0.3F, 0.3F}, 3);
  const sampling_rt::Spec spec = staged_spec(logits, kEveryStage);
  for_each_row(ops::kExtraStageInputs, [&]<class Input>(const Input& input) {
    if constexpr (std::is_same_v<decltype(input.off), float>) {
      CAPTURE(input.name);
      const std::array<float, 2> values{input.off, kNan};
      SampleArgs args = args_of({.draws = 200});
      const Ids unflagged = sample(kCpu, logits, spec, args).tokens;
      args.*input.array = per_row(values.data());
      CHECK(audit_of(logits, spec, args, sample(kCpu, logits, spec, args).tokens).passed == 1);
      CHECK(audit_of(logits, spec, args, unflagged).violations > 0);
    }
  });
}

/// Arguments with a feature, and the same without it.
struct Feature {
  const char* name;
  SampleArgs without;
  SampleArgs with;
};

/// For rows whose likeliest tokens are the first ones.
std::vector<Feature> each_feature() {
  static const Ids text{0, 1, 2, 3, -1, 4, 1, 2};
  std::vector<Feature> features;
  const auto add = [&](const char* name, SampleArgs args, const auto& turn_on) {
    args.output_tokens = lists(text.data(), static_cast<int>(text.size()), 0);
    features.push_back({name, args, args});
    turn_on(features.back().with);
  };
  SampleArgs penalized;
  penalized.presence_penalty = 1;
  add("top_n_sigma", {}, [](SampleArgs& args) { args.top_n_sigma = 2; });
  add("typical_p", {}, [](SampleArgs& args) { args.typical_p = 0.4F; });
  add("epsilon_cutoff", {}, [](SampleArgs& args) { args.epsilon_cutoff = 0.02F; });
  add("eta_cutoff", {}, [](SampleArgs& args) { args.eta_cutoff = 0.05F; });
  add("xtc", {}, [](SampleArgs& args) { args.xtc_probability = 0.3F; });
  add("dynatemp", {}, [](SampleArgs& args) { args.dynatemp_range = 0.9F; });
  add("min_keep", args_of({.top_p = 0.5F}), [](SampleArgs& args) { args.min_keep = 5; });
  add("penalty_last_n", penalized, [](SampleArgs& args) { args.penalty_last_n = 3; });
  add("dry", {}, [](SampleArgs& args) { args.dry_multiplier = 1.5F; });
  add("no_repeat_ngram", {}, [](SampleArgs& args) { args.no_repeat_ngram_size = 3; });
  return features;
}

/// Each row's 16 logits fall by 0.3 from one to the next.
Logits falling_rows(std::size_t rows) {
  std::vector<float> values;
  while (values.size() < rows * 16)
    values.push_back(-0.3F * static_cast<float>(values.size() % 16));
  return Logits::of(values, 16, Dtype::f32);
}

TEST_CASE("staged audit: tokens fail if a feature was ignored, or was applied unasked") {
  const Logits logits = falling_rows(2);
  const sampling_rt::Spec spec = staged_spec(logits, kEveryStage);
  for (Feature& feature : each_feature()) {
    CAPTURE(feature.name);
    feature.with.draws = feature.without.draws = 5000;
    const Ids with = sample(kCpu, logits, spec, feature.with).tokens;
    const Ids without = sample(kCpu, logits, spec, feature.without).tokens;
    const AuditReport right = audit_of(logits, spec, feature.with, with);
    CHECK((right.passed == 1 && right.conclusive == 1));
    CHECK(audit_of(logits, spec, feature.with, without).passed == 0);
    CHECK(audit_of(logits, spec, feature.without, with).passed == 0);
  }
}

TEST_CASE("staged audit: outputs fail if a feature was ignored") {
  const Logits logits = falling_rows(1);
  sampling_rt::Spec spec = staged_spec(logits, kEveryStage);
  spec.logprobs = SAMPLING_RT_LOGPROBS_PROCESSED;
  spec.entropy = spec.kept = 1;
  for (Feature& feature : each_feature()) {
    CAPTURE(feature.name);
    if (feature.with.xtc_probability > 0) feature.with.xtc_probability = 1;
    Reported with(spec, {16, 16}, 1, feature.with);
    const Reported without(spec, {16, 16}, 1, feature.without);
    const Ids token = sample(kCpu, logits, spec, feature.with).tokens;
    static_cast<void>(sample(kCpu, logits, spec, feature.without));
    const auto check = [&] { return audit_of(logits, spec, feature.with, token).logprobs; };
    CHECK(check() == SAMPLING_RT_CHECK_PASSED);

    // One output at a time is the other call's.
    const auto check_with = [&]<class Output>(Output Reported::* member) {
      const Output right = with.*member;
      if (right == without.*member) return 0;
      std::ranges::copy(without.*member, (with.*member).begin());
      CHECK(check() == SAMPLING_RT_CHECK_FAILED);
      std::ranges::copy(right, (with.*member).begin());
      return 1;
    };
    CHECK(check_with(&Reported::top_logprobs) + check_with(&Reported::entropies) == 2);
    check_with(&Reported::top_ids);
    check_with(&Reported::kept_counts);
    check_with(&Reported::kept_ids);
    check_with(&Reported::kept_masks);
  }
}

TEST_CASE("staged audit: a verifier fails if it ignored a feature") {
  constexpr std::size_t kRequests = 8000;
  constexpr std::int64_t kNodes = 3;
  const Logits logits = falling_rows(kRequests * kNodes);
  sampling_rt::Spec spec = staged_spec(logits, kEveryStage);
  spec.op = SAMPLING_RT_OP_VERIFY;
  spec.rule = SAMPLING_RT_RULE_TARGET_ONLY;
  // After the first draft the text ends as it began, so the drafts count toward a repeat.
  const Ids drafts{0, 1};
  const VerifyArgs args = drafts_of(drafts, kNodes);
  for (const Feature& feature : each_feature()) {
    CAPTURE(feature.name);
    const auto passes = [&](const SampleArgs& actual) {
      Ids tokens = verify(kCpu, logits, spec, actual, args).tokens;
      SampleArgs claimed = feature.with;
      claimed.logits = logits.data.data();
      claimed.batch = kRequests;
      claimed.tokens = tokens.data();
      return sampling_rt::audit_verified(spec, claimed, args).passed == 1;
    };
    CHECK(passes(feature.with));
    CHECK_FALSE(passes(feature.without));
  }
}

TEST_CASE("staged audit: another sampler's XTC is held to the mixture of both sides") {
  const Logits logits = logits_for({0.4F, 0.3F, 0.2F, 0.06F, 0.04F}, 5);
  const sampling_rt::Spec spec = staged_spec(logits, "xtc,top_k");
  const auto report_on = [&](int zeros, int twos, const Ids& more = {}) {
    Ids tokens = more;
    tokens.insert(tokens.end(), static_cast<std::size_t>(zeros), 0);
    tokens.insert(tokens.end(), static_cast<std::size_t>(twos), 2);
    SampleArgs args = args_of({.top_k = 1});
    args.xtc_probability = 0.25F;
    return audit_of(logits, spec, args, tokens);
  };
  const AuditReport right = report_on(3000, 1000);
  CHECK((right.passed == 1 && right.conclusive == 1 && right.allowed_mean == 2));
  CHECK((right.divergences == 1000 && right.expected_divergences == 1000));
  CHECK(report_on(2700, 1300).passed == 0);
  CHECK(report_on(3300, 700).passed == 0);
  CHECK(report_on(3000, 1000, {1, 3}).violations == 2);
}

TEST_CASE("staged audit: another sampler may drop other equal tokens, and round its own way") {
  const Logits tied = logits_for({0.3F, 0.3F, 0.3F, 0.05F, 0.05F}, 5);
  const sampling_rt::Spec spec = staged_spec(tied, kEveryStage);
  SampleArgs xtc = args_of({.draws = 5000});
  xtc.xtc_probability = 1;
  Ids tokens = sample(kCpu, tied, spec, xtc).tokens;
  REQUIRE(std::ranges::count(tokens, 2) > 0);
  std::ranges::replace(tokens, 2, 0);
  CHECK(audit_of(tied, spec, xtc, tokens).passed == 1);

  // The entropy is 1.28 nats, so the order of typicality is 1, 2, 0, 3.
  const Logits edge = logits_for({0.4F, 0.3F, 0.2F, 0.1F}, 4);
  SampleArgs typical;
  typical.typical_p = 0.5F;
  for (const float actual : {0.4F, 0.6F}) {
    SampleArgs args = args_of({.draws = 5000});
    args.typical_p = actual;
    const Drawn result = sample(kCpu, edge, staged_spec(edge, kEveryStage), args);
    CHECK(result.support() == (actual < 0.5F ? std::set{1, 2} : std::set{0, 1, 2}));
    CHECK(audit_of(edge, staged_spec(edge, kEveryStage), typical, result.tokens).passed == 1);
  }
  CHECK(audit_of(edge, staged_spec(edge, kEveryStage), typical, {3}).violations == 1);
}

}  // namespace
}  // namespace srt::test
