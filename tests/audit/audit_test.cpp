// The audit against samplers that are right, and samplers that are broken in known ways.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "audit/fit.hpp"
#include "tests/support/child.hpp"
#include "tests/support/rows.hpp"

namespace srt::test {
namespace {

sampling_rt::AuditReport judge(const Logits& logits, const Ask& claimed, Ids tokens,
                               const char* chain = "hf") {
  SampleArgs args = args_of(claimed);
  args.logits = logits.data.data();
  args.batch = logits.rows;
  args.draws = std::ssize(tokens) / logits.rows;
  args.tokens = tokens.data();
  return sampling_rt::audit_tokens(spec_of(logits, chain), args);
}

Ids drawn(const Logits& logits, Ask actual, std::int64_t draws, const char* chain = "hf") {
  actual.draws = draws;
  return sample(kCpu, logits, spec_of(logits, chain), args_of(actual)).tokens;
}

Logits of_probabilities(std::vector<float> values) {
  for (float& value : values) value = std::log(value);
  return Logits::of(values, std::ssize(values), Dtype::f32);
}

constexpr Ask kUsual{.temperature = 0.8F, .top_k = 50, .top_p = 0.9F};

TEST_CASE(
    "the audit fails a sampler that is greedy, ignores a filter or has the wrong temperature") {
  const Logits logits = Logits::read(kRecording);
  CHECK(judge(logits, kUsual, drawn(logits, kUsual, 3000)).passed == 1);

  const auto greedy = judge(logits, kUsual, drawn(logits, {.temperature = 0}, 100));
  CHECK((greedy.passed == 0 && greedy.violations == 0 && greedy.divergences == 0 &&
         greedy.conclusive == 1));
  const auto no_top_p =
      judge(logits, kUsual, drawn(logits, {.temperature = 0.8F, .top_k = 50}, 100));
  CHECK((no_top_p.passed == 0 && no_top_p.violations > 0));
  for (const float temperature : {0.9F, 1.1F}) {
    const auto report = judge(logits, {}, drawn(logits, {.temperature = temperature}, 3000));
    CHECK((report.passed == 0 && report.violations == 0 && report.p_value < 1e-6));
  }
  CHECK(judge(logits, {}, drawn(logits, {.top_p = 0.98F}, 3000)).passed == 0);
  CHECK(judge(logits, kUsual, drawn(logits, kUsual, 3000, "llamacpp")).passed == 0);
}

TEST_CASE("the audit judges many rows with one draw each") {
  Random random(1);
  const Logits logits = varied_rows(kRowKinds * 300, 64, Dtype::f32, random);
  const auto right = judge(logits, {}, drawn(logits, {}, 1));
  CHECK((right.passed == 1 && right.conclusive == 1));
  CHECK(judge(logits, {}, drawn(logits, {.temperature = 0}, 1)).passed == 0);
  CHECK(judge(logits, {}, drawn(logits, {.temperature = 0.5F}, 1)).passed == 0);
}

TEST_CASE("the audit counts what arithmetic says") {
  const Logits logits = of_probabilities({0.4F, 0.3F, 0.2F, 0.1F});
  const auto report = judge(logits, {.top_k = 2}, {0, 1, 2, 3, 4, -1, 0});
  CHECK(report.passed == 0);
  CHECK(report.draws == 7);
  CHECK(report.violations == 2);
  CHECK(report.out_of_range == 2);
  CHECK(report.allowed_mean == 2);
  CHECK(report.divergences == 5);
  CHECK(std::abs(report.expected_divergences - 3) < 1e-6);
  CHECK(report.replay == SAMPLING_RT_CHECK_SKIPPED);
}

TEST_CASE("too few draws pass but are not conclusive") {
  const Logits logits = of_probabilities({0.9F, 0.1F});
  const auto few = judge(logits, {}, Ids(20, 0));
  CHECK((few.passed == 1 && few.conclusive == 0));
  const auto many = judge(logits, {}, Ids(400, 0));
  CHECK((many.passed == 0 && many.conclusive == 1));
  const auto greedy = judge(logits, {.temperature = 0}, {0});
  CHECK((greedy.passed == 1 && greedy.conclusive == 1));
  CHECK(judge(logits, {.temperature = 0}, {1}).violations == 1);
}

TEST_CASE("another sampler may settle ties and rounding its own way") {
  const Logits tied = Logits::of(std::vector<float>{5, 3, 3, 3, 2}, 5, Dtype::f32);
  Ids last_tie = drawn(tied, {.top_k = 2}, 20000);
  std::ranges::replace(last_tie, 1, 3);
  CHECK(judge(tied, {.top_k = 2}, last_tie).passed == 1);
  CHECK(judge(tied, {.top_k = 2}, drawn(tied, {.top_k = 4}, 20000)).passed == 1);
  CHECK(judge(tied, {.top_k = 2}, {4}).violations == 1);

  const Logits edge = of_probabilities({0.5F, 0.25F, 0.15F, 0.1F});
  for (const std::int64_t kept : {2, 3})
    CHECK(judge(edge, {.top_p = 0.75F}, drawn(edge, {.top_k = kept}, 20000)).passed == 1);
  CHECK(judge(edge, {.top_p = 0.75F}, {3}).violations == 1);
}

TEST_CASE("an independent right sampler has p-values no smaller than chance allows") {
  const std::vector<float> weights{30, 20, 20, 10, 8, 5, 4, 2, 0.9F, 0.1F};
  const Logits logits = of_probabilities(weights);
  std::mt19937_64 engine(1);
  std::discrete_distribution<std::int32_t> right(weights.begin(), weights.end());
  int below_a_tenth = 0;
  for (int run = 0; run < 2000; ++run) {
    Ids tokens(static_cast<std::size_t>(1 + run));
    std::ranges::generate(tokens, [&] { return right(engine); });
    const auto report = judge(logits, {}, tokens);
    REQUIRE(report.passed == 1);
    below_a_tenth += report.p_value < 0.1 ? 1 : 0;
  }
  CHECK(below_a_tenth < 200);
}

TEST_CASE("the tail bound is never below the exact binomial tail") {
  for (const double p : {1e-4, 0.03, 0.5, 0.97}) {
    constexpr int kTrials = 200;
    std::vector<double> mass;
    for (int x = 0; x <= kTrials; ++x) {
      mass.push_back(std::exp(std::lgamma(kTrials + 1) - std::lgamma(x + 1) -
                              std::lgamma(kTrials - x + 1) + x * std::log(p) +
                              (kTrials - x) * std::log1p(-p)));
    }
    for (int x = 0; x <= kTrials; ++x) {
      audit::Occurrences occurrences;
      occurrences.add(kTrials, static_cast<std::uint64_t>(x), {p, p});
      const double exact = x > kTrials * p
                               ? std::accumulate(mass.begin() + x, mass.end(), 0.0)
                               : std::accumulate(mass.begin(), mass.begin() + x + 1, 0.0);
      REQUIRE(occurrences.tail_bound() >= exact * (1 - 1e-9) - 1e-300);
      REQUIRE(occurrences.tail_bound() <= exact * 50 + 1e-300);
    }
  }
}

/// Draws as a right sampler would if the tokens that it loses were masked.
template <class IsLost>
Ids drawn_without(const Logits& logits, const Ask& ask, std::int64_t draws, IsLost is_lost) {
  std::vector<float> values = logits.values();
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (is_lost(i % static_cast<std::size_t>(logits.vocab))) values[i] = -kInf;
  }
  return drawn(Logits::of(values, logits.vocab, Dtype::f32), ask, draws);
}

TEST_CASE("the audit fails a sampler that loses a range of ids, a tile or a lane") {
  Random random(2);
  std::vector<float> bells(std::size_t{2} * 151936);
  std::ranges::generate(bells, [&] { return random.bell(); });
  // In the peaked rows the lost tokens lie in the tail, with under a hundredth of the mass.
  std::vector<float> peaks = bells;
  for (const std::size_t id : {40U, 151936U + 900}) peaks[id] = 13.5F;
  using IsLost = bool (*)(std::size_t);
  const std::vector<IsLost> losses{[](std::size_t id) { return id >= 65536; },
                                   [](std::size_t id) { return id >= 150500; },
                                   [](std::size_t id) { return id >= 70300 && id < 71900; },
                                   [](std::size_t id) { return id / 1024 == 77; },
                                   [](std::size_t id) { return id % 32 == 31; },
                                   [](std::size_t id) { return id / 8 % 32 == 7; },
                                   [](std::size_t id) { return id / 4 % 128 == 100; }};
  for (const std::vector<float>* values : {&bells, &peaks}) {
    const Logits logits = Logits::of(*values, 151936, Dtype::f32);
    CHECK(judge(logits, {}, drawn(logits, {}, 50000)).passed == 1);
    for (std::size_t i = 0; i < losses.size(); ++i) {
      const auto report = judge(logits, {}, drawn_without(logits, {}, 50000, losses[i]));
      CAPTURE(values == &peaks, i, report.p_value);
      CHECK((report.passed == 0 && report.violations == 0));
    }
  }
}

TEST_CASE("a lost id or lane shows in many rows with one draw each, behind a cut too") {
  Random random(3);
  std::vector<float> values(std::size_t{20000} * 200);
  std::ranges::generate(values, [&] { return random.bell(); });
  const Logits logits = Logits::of(values, 200, Dtype::f32);
  const Ask ask{.top_p = 0.9F};
  Ids tokens = drawn(logits, ask, 1);
  CHECK(judge(logits, ask, tokens).passed == 1);
  // A second draw takes the place of each lost one, so every token is admissible.
  const Ids spare = drawn(logits, {.top_p = 0.9F, .seed = 9}, 1);
  for (std::size_t row = 0; row < tokens.size(); ++row) {
    if (tokens[row] == 199) tokens[row] = spare[row];
  }
  const auto report = judge(logits, ask, tokens);
  CHECK((report.passed == 0 && report.violations == 0));
}

TEST_CASE("right samplers have no smaller p-values on long and unlike rows than chance allows") {
  Random random(4);
  std::mt19937_64 engine(4);
  int below_a_tenth = 0;
  for (int run = 0; run < 300; ++run) {
    const auto rows = random.one_of<std::size_t>({1, 4, 100});
    const std::size_t vocab = 2 + random.below(3000 / rows + 100);
    std::vector<float> values;
    Ids tokens;
    for (std::size_t row = 0; row < rows; ++row) {
      const float spread = random.one_of({0.0F, 1.0F, 4.0F});
      std::vector<double> weights;
      while (weights.size() < vocab)
        weights.push_back(std::exp(double{values.emplace_back(spread * random.bell())}));
      std::discrete_distribution<std::int32_t> right(weights.begin(), weights.end());
      for (std::size_t draw = 0; draw < 10000 / rows / rows; ++draw)
        tokens.push_back(right(engine));
    }
    const auto report =
        judge(Logits::of(values, static_cast<std::int64_t>(vocab), Dtype::f32), {}, tokens);
    REQUIRE(report.passed == 1);
    below_a_tenth += report.p_value < 0.1 ? 1 : 0;
  }
  CHECK(below_a_tenth < 30);
}

// With a pass over the row for each draw, this would take a quarter of an hour.
TEST_CASE("the audit checks the logprobs of a million draws from one long row") {
  CHECK(Child([] {
          Random random(5);
          const Logits logits = peaked_rows(1, 1 << 20, Dtype::f32, random);
          sampling_rt::Spec spec = spec_of(logits);
          spec.logprobs = SAMPLING_RT_LOGPROBS_RAW;
          Ids tokens(1'000'000);
          Ids ranks(tokens.size());
          SampleArgs args = args_of({.temperature = 9, .draws = std::ssize(tokens)});
          args.logits = logits.data.data();
          args.batch = 1;
          args.tokens = tokens.data();
          args.rank = ranks.data();
          return runtime().kernel(spec, SAMPLING_RT_DEVICE_CPU).audit(args).logprobs ==
                 SAMPLING_RT_CHECK_PASSED;
        }).wait() == 0);
}

}  // namespace
}  // namespace srt::test
