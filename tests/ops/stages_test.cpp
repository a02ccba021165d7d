// The extra stages and the ordered history: worked cases, and every route against the CPU.
#include <cmath>
#include <numeric>

#include "tests/support/drafted.hpp"
#include "tests/support/report_agreement.hpp"

namespace srt::test {
namespace {

/// Filters one row, whose tokens have these probabilities, with a module that has every field on.
class WorkedRow {
 public:
  WorkedRow(Route route, std::vector<float> probabilities) : route_(route) {
    probabilities.resize(8);
    for (float& value : probabilities) value = std::log(value);
    logits_ = Logits::of(probabilities, 8, Dtype::f32);
    spec_ = spec_of(logits_, "llamacpp");
    spec_.top_n_sigma = spec_.typical_p = spec_.epsilon_cutoff = spec_.eta_cutoff = spec_.xtc = 1;
    spec_.dynatemp = spec_.min_keep = spec_.penalty_last_n = spec_.dry = spec_.no_repeat_ngram = 1;
  }

  /// Checks that the probabilities are in proportion to `weights`, once change(args) has run.
  template <class Change>
  void gives(std::vector<double> weights, Change change, const Ids& text = {}) const {
    SampleArgs args;
    change(args);
    if (!text.empty())
      args.output_tokens = sampling_rt::lists(text.data(), static_cast<std::int32_t>(text.size()));
    const std::vector<float> found = filter(route_, logits_, spec_, args).rows.values();
    CAPTURE(found, weights);
    weights.resize(found.size());
    const double total = std::reduce(weights.begin(), weights.end());
    for (std::size_t token = 0; token < found.size(); ++token)
      REQUIRE(std::abs(found[token] - weights[token] / total) <= 1e-5 * weights[token] / total);
  }

 private:
  Route route_;
  Logits logits_;
  sampling_rt::Spec spec_;
};

void check_worked_stages(Route route) {
  // Minus the logarithms are 0.92, 1.20, 1.90, 2.30 and 3.00. Their standard deviation is 0.75, and
  // the entropy is 1.3923.
  const WorkedRow row(route, {0.4F, 0.3F, 0.15F, 0.1F, 0.05F});
  row.gives({4, 3}, [](auto& args) { args.top_n_sigma = 1.3F; });
  row.gives({4, 3, 1.5}, [](auto& args) { args.top_n_sigma = 1.35F; });
  row.gives({0, 3}, [](auto& args) { args.typical_p = 0.25F; });
  row.gives({4, 3}, [](auto& args) { args.typical_p = 0.35F; });
  row.gives({4, 3, 1.5}, [](auto& args) { args.typical_p = 0.25F, args.min_keep = 3; });
  row.gives({0, 1}, [](auto& args) { args.typical_p = 0.25F, args.temperature = 0; });
  row.gives({4, 3, 1.5}, [](auto& args) { args.epsilon_cutoff = 0.12F; });
  row.gives({4, 3, 1.5, 1}, [](auto& args) { args.epsilon_cutoff = 0.103F, args.top_k = 4; });
  row.gives({4, 3, 1.5}, [](auto& args) { args.eta_cutoff = 0.36F; });  // 0.6 exp(-H) is 0.149.
  row.gives({4, 3}, [](auto& args) { args.eta_cutoff = 0.37F; });
  row.gives({4, 3, 1.5}, [](auto& args) { args.min_p = 0.9F, args.min_keep = 3; });

  const auto xtc = [](SampleArgs& args) { args.xtc_probability = 1, args.xtc_threshold = 0.12F; };
  row.gives({0, 0, 1.5, 1, 0.5}, xtc);
  row.gives({0, 0, 9, 4, 1}, [&](auto& args) { xtc(args), args.temperature = 0.5F; });
  row.gives({0, 0, 1}, [&](auto& args) { xtc(args), args.temperature = 1e-4F; });
  row.gives({4, 3, 1.5, 1, 0.5}, [&](auto& args) { xtc(args), args.min_keep = 4; });
  WorkedRow(route, {0.1F, 0.4F, 0.1F, 0.4F}).gives({1, 0, 1, 4}, xtc);

  const double power = 1 / (0.5 + std::pow(1.392321 / std::log(5.0), 2));
  std::vector<double> warmed{4, 3, 1.5, 1, 0.5};
  for (double& weight : warmed) weight = std::pow(weight, power);
  row.gives(warmed, [](auto& args) { args.dynatemp_range = 0.5F, args.dynatemp_exponent = 2; });
}

void check_worked_histories(Route route) {
  const WorkedRow row(route, {0.2F, 0.2F, 0.2F, 0.2F, 0.2F});
  // Token 3 has followed 0 1 2, token 4 has followed 1 2, and token 0 has followed 2.
  const Ids text{-1, 0, 1, -1, 2, 3, 1, 2, 4, 2, 0, 1, 2, -1};
  const auto dry = [](SampleArgs& args) { args.dry_multiplier = 1, args.dry_base = 2; };
  const double once = std::exp(-1.0);
  const double twice = std::exp(-2.0);
  row.gives({1, 1, 1, twice, once}, dry, text);
  row.gives(
      {once, 1, 1, twice * twice, twice},
      [&](auto& args) { dry(args), args.dry_allowed_length = 1; }, text);
  const Ids breakers{0, 4};
  const auto broken = [&](SampleArgs& args) {
    dry(args), args.dry_breakers = sampling_rt::lists(breakers.data(), 2);
  };
  row.gives({1, 1, 1, once, 1}, broken, text);
  row.gives(
      {1, 1, 1, 0, 0}, [&](auto& args) { broken(args), args.no_repeat_ngram_size = 3; }, text);
  row.gives({1, 1, 1, 0, 1}, [](auto& args) { args.no_repeat_ngram_size = 4; }, text);
  row.gives({1, 0, 1, 0, 1}, [](auto& args) { args.no_repeat_ngram_size = 1; }, {3, -1, 1});
  row.gives(
      {once, once, twice, 1, 1},
      [](auto& args) { args.frequency_penalty = 1, args.penalty_last_n = 4; }, text);
}

ON_EVERY_ROUTE(check_worked_cases, "each extra stage and ordered edit gives its worked case") {
  check_worked_stages(route);
  check_worked_histories(route);
}

TEST_CASE("a row with no extra stage on gets the tokens of the plain preset") {
  for (const char* preset : {"hf", "llamacpp"}) {
    const RequestBatch batch({Dtype::bf16, 3000, kAll, SAMPLING_RT_LOGPROBS_NONE, 50, 90, preset},
                             1);
    sampling_rt::Spec spec = batch.spec;
    SampleArgs unused;
    batch.stages.fill(kEveryStage | kOrdered, spec, unused);
    SampleArgs args = batch.args;
    args.draw_version = GENERATE(1, 2);
    CHECK(sample(kCpu, batch.logits, spec, args) == sample(kCpu, batch.logits, batch.spec, args));
  }
}

TEST_CASE("XTC tosses a coin for each position, which is apart from the draw") {
  const Logits logits = Logits::of(std::vector{std::log(2.0F), 0.0F, 0.0F}, 3, Dtype::f32);
  sampling_rt::Spec spec = spec_of(logits);
  spec.xtc = 1;
  SampleArgs args = args_of({.draws = 40000});
  args.xtc_probability = 0.25F;
  args.xtc_threshold = 0.2F;
  const Ids tokens = sample(kCpu, logits, spec, args).tokens;
  // All three reach the threshold, so the coin leaves only token 2. The margins are 5 deviations.
  CHECK(std::abs(std::ranges::count(tokens, 0) - 15000) < 490);
  CHECK(std::abs(std::ranges::count(tokens, 1) - 7500) < 390);
  args.draws = 1;
  for (args.position = 0; args.position < 50; ++args.position)
    CHECK(sample(kCpu, logits, spec, args).tokens[0] == tokens[args.position]);
}

constexpr const char* kBackwards =
    "xtc,eta_cutoff,dynatemp,top_p,typical_p,temperature,top_n_sigma,min_p,epsilon_cutoff,top_k";

/// The first three are for the emulator. The last two are read in windows.
std::vector<Combination> staged_combinations(std::size_t count, std::size_t rows = 0) {
  constexpr auto kNothing = SAMPLING_RT_LOGPROBS_NONE;
  constexpr auto kProcessed = SAMPLING_RT_LOGPROBS_PROCESSED;
  constexpr auto kScaled = SAMPLING_RT_LOGPROBS_SCALED;
  constexpr unsigned kBoth = kEntropy | kKept;
  std::vector<Combination> all{
      {Dtype::bf16, 9001, kBoth, kProcessed, 0, 600, "llamacpp", false, kEveryStage},
      {Dtype::f32, 12000, kMask | kKept, kNothing, 0, 600, kBackwards, true, kEveryStage},
      {Dtype::f16, 9000, kAll | kBans, kNothing, 10000, 150, "hf", false, kOrdered},
      {Dtype::bf16, 151936, kEntropy, kScaled, 0, 150, "hf", false, kTypical | kXtc | kDynatemp},
      {Dtype::f32, 50257, 0, SAMPLING_RT_LOGPROBS_RAW, 0, 300, "hf", true,
       kSigma | kEta | kMinKeep},
      {Dtype::bf16, 262208, kAll | kBans | kBoth, kProcessed, 70000, 60, "hf", false,
       kEveryStage | kOrdered},
      {Dtype::f16, 1 << 20, kAll | kBans, kNothing, 5000, 15, "llamacpp", false, kXtc | kOrdered}};
  all.resize(count);
  for (Combination& wanted : all) wanted.rows = rows != 0 ? rows : wanted.rows;
  return all;
}

/// Whether each route filters as the CPU does.
bool filters_agree(const std::vector<Route>& routes, const Combination& wanted) {
  const RequestBatch batch(wanted, 7);
  const Filtered expected = batch.filtered(kCpu, false);
  return std::ranges::all_of(routes,
                             [&](Route route) { return batch.filtered(route, false) == expected; });
}

/// The first is for the emulator.
const std::array<Speculation, 3> kStagedSpeculations{
    {{SAMPLING_RT_RULE_REJECTION, Dtype::bf16, 9001, 4, 60, 200, false, false, false,
      kEveryStage | kOrdered},
     {SAMPLING_RT_RULE_BLOCK, Dtype::f32, 20000, 5, 100, 0, false, true, false, kTypical | kXtc},
     {SAMPLING_RT_RULE_TARGET_ONLY, Dtype::f32, 30, 20, 100, 6, true, false, false,
      kXtc | kOrdered}}};

bool verdicts_agree(const std::vector<Route>& routes, const Speculation& wanted) {
  Drafted drafted(wanted, 9);
  if (wanted.tree) drafted.args.threshold_acc = 0.3F;
  const Verified expected = drafted.verified(kCpu);
  return std::ranges::all_of(routes,
                             [&](Route route) { return drafted.verified(route) == expected; });
}

TEST_CASE("cpu: with extra stages, score gives the bits that sample reported") {
  CHECK(faults_in({kCpu}, staged_combinations(1, 150), 1) == kNone);
}

TEST_CASE("emulated: every route takes the extra stages as the CPU does", "[emulated]") {
  CHECK(faults_in(emulated_routes(), staged_combinations(3, 2 * kRowKinds), 1) == kNone);
}

TEST_CASE("emulated: every route verifies under the extra stages as the CPU does", "[emulated]") {
  CHECK(verdicts_agree(emulated_routes(), kStagedSpeculations[0]));
}

TEST_CASE("gpu: every route takes the extra stages as the CPU does", "[gpu]") {
  CHECK(faults_in(gpu_routes(), staged_combinations(7), hardware_threads()) == kNone);
}

TEST_CASE("gpu: every route filters under the extra stages as the CPU does", "[gpu]") {
  for (const Combination& wanted : staged_combinations(3))
    CHECK(filters_agree(gpu_routes(), wanted));
}

TEST_CASE("gpu: every route verifies under the extra stages as the CPU does", "[gpu]") {
  for (const Speculation& wanted : kStagedSpeculations) CHECK(verdicts_agree(gpu_routes(), wanted));
}

TEST_CASE("gpu: without determinism, the extra stages pass the audit", "[gpu]") {
  require_gpu();
  const Logits logits = Logits::read(kRecording);
  sampling_rt::Spec spec = spec_of(logits, "llamacpp");
  spec.deterministic = 0;
  spec.typical_p = spec.xtc = spec.dynatemp = 1;
  SampleArgs args = args_of({.top_k = GENERATE(0, 40), .draws = 2000});
  args.typical_p = 0.9F;
  args.xtc_probability = args.dynatemp_range = 0.5F;
  CHECK(audit_of_draws(kGpu, logits, spec, args).passed == 1);
}

TEST_CASE("gpu: the extra stages agree with the CPU on a few rows", "[gpu][sanitize]") {
  const std::vector<Route> routes = gpu_routes();
  for (const Combination& wanted : staged_combinations(3, kRowKinds)) {
    const ReportingBatch batch(wanted, 3);
    const Drawn expected = batch.sampled(kCpu, {3, 5}).first;
    for (const Route route : {routes.front(), routes[std::min<std::size_t>(routes.size() - 1, 1)]})
      CHECK(batch.sampled(route, {3, 5}).first == expected);
  }
}

}  // namespace
}  // namespace srt::test
