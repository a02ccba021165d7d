// Long lists of logprobs, entropies, kept sets and `score`: against the audit, `sample` and the
// CPU.
#include "tests/support/report_agreement.hpp"

namespace srt::test {
namespace {

std::vector<Combination> first_reporting(std::size_t count, std::size_t rows) {
  std::vector<Combination> some = reporting_combinations();
  some.resize(count);
  for (Combination& wanted : some) wanted.rows = rows;
  return some;
}

TEST_CASE("cpu: score gives the bits that sample reported") {
  CHECK(faults_in({kCpu}, first_reporting(7, 2 * kRowKinds), hardware_threads()) == kNone);
}

TEST_CASE("emulated: every route reports and scores as the CPU does", "[emulated]") {
  CHECK(faults_in(emulated_routes(), first_reporting(3, kRowKinds), 1) == kNone);
}

TEST_CASE("gpu: every route reports and scores as the CPU does", "[gpu]") {
  CHECK(faults_in(gpu_routes(), reporting_combinations(), hardware_threads()) == kNone);
}

TEST_CASE("gpu: a few reports and scores, for the sanitizer", "[gpu][sanitize]") {
  const std::vector<Route> routes = gpu_routes();
  CHECK(faults_in({routes[routes.size() / 3]}, first_reporting(2, 2), kSanitizedThreads) == kNone);
}

TEST_CASE("each of several scored tokens gets what it gets alone") {
  for (const Combination& wanted : first_reporting(3, 2 * kRowKinds)) {
    const ReportingBatch batch(wanted, 3);
    const Widths widths{0, 0, wanted.logprobs == SAMPLING_RT_LOGPROBS_PROCESSED};
    const Ids many = tokens_to_score(batch, batch.sampled(kCpu, widths).first.tokens, 6);
    const Reported together = scored(kCpu, batch, widths, many).reported;
    for (std::size_t place = 0; place < 6; ++place) {
      const auto column = [&]<class T>(const std::vector<T>& all) {
        std::vector<T> own;
        for (std::size_t at = place; at < all.size(); at += 6) own.push_back(all[at]);
        return own;
      };
      const Reported alone = scored(kCpu, batch, widths, column(many)).reported;
      CHECK(alone.logprobs == column(together.logprobs));
      CHECK(alone.ranks == column(together.ranks));
    }
  }
}

sampling_rt_check audit_of_outputs(const ReportingBatch& batch, Widths widths,
                                   const std::function<void(Reported&)>& spoil) {
  SampleArgs args = batch.args;
  Reported reported(batch.spec, widths, batch.rows(), args);
  Ids tokens(batch.rows());
  args.tokens = tokens.data();
  runtime().kernel(batch.spec, SAMPLING_RT_DEVICE_CPU).sample(args);
  spoil(reported);
  const sampling_rt::AuditReport report = sampling_rt::audit_tokens(batch.spec, args);
  CHECK(report.violations == 0);
  return report.logprobs;
}

TEST_CASE("logprobs of every mode, entropies and kept sets agree with float64") {
  for (const Combination& wanted : first_reporting(8, 2 * kRowKinds)) {
    const ReportingBatch batch(wanted, 11);
    CAPTURE(batch.spec.to_json());
    SampleArgs args = batch.args;
    args.seeds = {};
    args.draws = 2;
    const Reported reported(batch.spec, {100, 200, wanted.vocab % 2 == 0}, 2 * batch.rows(), args);
    const sampling_rt::AuditReport report = audit_of_draws(kCpu, batch.logits, batch.spec, args);
    CHECK(report.logprobs == SAMPLING_RT_CHECK_PASSED);
    CHECK(report.passed == 1);
  }
}

TEST_CASE("the audit fails an entropy or a kept set that is wrong") {
  ReportingBatch batch(first_reporting(2, 1)[1], 1);
  batch.parameters.temperatures = batch.parameters.top_ps = {1};
  batch.parameters.top_ks = {5};
  batch.parameters.min_ps = {0};
  const auto check_after = [&](const std::function<void(Reported&)>& spoil) {
    return audit_of_outputs(batch, {2, 8}, spoil);
  };
  CHECK(check_after([](Reported&) {}) == SAMPLING_RT_CHECK_PASSED);
  CHECK(check_after([](Reported& r) {
          r.entropies[0] = bits_of(float_of(r.entropies[0]) + 1e-4F);
        }) == SAMPLING_RT_CHECK_FAILED);
  CHECK(check_after([](Reported& r) { ++r.kept_counts[0]; }) == SAMPLING_RT_CHECK_FAILED);
  CHECK(check_after([](Reported& r) { r.kept_ids[4] = -1; }) == SAMPLING_RT_CHECK_FAILED);
  CHECK(check_after([](Reported& r) { r.kept_masks[3] ^= 1; }) == SAMPLING_RT_CHECK_FAILED);
}

TEST_CASE("an output is refused by a spec that lacks it") {
  const Logits logits = rising_rows(1, 4, 4);
  sampling_rt::Spec spec = spec_of(logits);
  spec.entropy = 1;
  CHECK_REFUSES(spec.to_json(), "logprobs is none");
  spec.entropy = 0;
  spec.logprobs = SAMPLING_RT_LOGPROBS_RAW;
  std::array<float, 4> floats{};
  SampleArgs args;
  args.entropy = floats.data();
  CHECK_REFUSES(sample(kCpu, logits, spec, args), "the spec's entropy is off");
  args.entropy = nullptr;
  args.kept_count = floats.data();
  CHECK_REFUSES(sample(kCpu, logits, spec, args), "the spec's kept is off");
  CHECK_REFUSES(filter(kCpu, logits, spec_of(logits), args), "not used by filter");

  spec.op = SAMPLING_RT_OP_SCORE;
  args.kept_count = nullptr;
  args.logits = logits.data.data();
  args.batch = 1;
  sampling_rt::ScoreArgs score;
  score.gradient = floats.data();
  const sampling_rt::Kernel kernel = runtime().kernel(spec, SAMPLING_RT_DEVICE_CPU);
  CHECK_REFUSES(kernel.score(args, score), "the spec's gradient is off");
  args.seed = 1;
  CHECK_REFUSES(kernel.score(args, {}), "seed is set, but is not used by score");
}

}  // namespace
}  // namespace srt::test
