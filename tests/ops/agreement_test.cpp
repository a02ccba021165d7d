// The GPU against the CPU, and against float64.
#include "tests/support/agreement.hpp"

namespace srt::test {
namespace {

TEST_CASE("gpu: every route gives the CPU's token on 108000 rows", "[gpu]") {
  std::vector<Trial> trials;
  for (std::size_t i = 0; i < 60; ++i) trials.push_back({9001, 1800, i % 15, i});
  CHECK(disagreements(gpu_routes(), trials) == kNone);
}

TEST_CASE("gpu: every route gives the CPU's token at vocabularies from 1 to 2^22", "[gpu]") {
  std::vector<Trial> trials;
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    std::size_t variant = 0;
    for (const std::size_t vocab : {151936U, 4194304U, 128256U, 262144U, 1U, 32000U, 111U, 7U,
                                    1024U, 262208U, 50257U, 1310720U, 4097U, 201088U, 1310721U}) {
      trials.push_back({vocab, vocab > 1000000 ? 8U : 150U, variant++, seed, 4});
    }
  }
  CHECK(disagreements(gpu_routes(), trials) == kNone);
}

// The first list overflows. The second may be short, long, too short for the cut, or overflow too.
TEST_CASE("gpu: every route gives the CPU's token where the large values are neighbours", "[gpu]") {
  std::vector<Trial> trials;
  for (const std::size_t variant : {3U, 4U, 5U, 12U, 21U, 22U}) {
    trials.push_back({20011, 1000, variant, variant, 4, true});
    trials.push_back({151936, 150, variant, variant, 4, true});
  }
  CHECK(disagreements(gpu_routes(), trials) == kNone);
}

ON_EVERY_ROUTE(second_gather, "a second gather keeps nothing of the first") {
  CHECK(agrees_after_second_gather(route));
}

// Small enough to run under compute-sanitizer, and large enough to take every path.
TEST_CASE("gpu: every route gives the CPU's token on a few rows of each kind", "[gpu][sanitize]") {
  CHECK(disagreements(gpu_routes(),
                      {{20011, 4 * kRowKinds, 0, 1},
                       {32768, 2 * kRowKinds, 23, 2},
                       {20011, 24, 12, 3, 1, true}},
                      kSanitizedThreads) == kNone);
}

// Between them, these take every ranking, dtype and k bucket, and a second gather.
TEST_CASE("emulated: every route gives the CPU's token on rows of every kind", "[emulated]") {
  CHECK(disagreements(emulated_routes({2, 8}),
                      {{20011, 12 * kRowKinds, 0, 1},
                       {32768, 8 * kRowKinds, 23, 2},
                       {20011, 4 * kRowKinds, 4, 3},
                       {20011, 60, 4, 4, 1, true}},
                      1) == kNone);
}

void check_audits(Route route, bool deterministic, std::int64_t draws) {
  const std::vector<float> recorded = Logits::read(kRecording).values();
  const std::array asks{Ask{.temperature = 0.8F, .top_k = 50, .top_p = 0.9F, .min_p = 0.02F},
                        Ask{.temperature = 1.3F, .top_p = 0.95F}, Ask{.temperature = 1.1F}};
  std::vector<sampling_rt::AuditReport> reports(kPresets.size() * kDtypes.size() * asks.size());
  parallel_for(reports.size(), [&](std::size_t i) {
    const Logits logits = Logits::of(recorded, 49152, kDtypes[i % 3]);
    sampling_rt::Spec spec = spec_of(logits, kPresets[i % 5]);
    spec.deterministic = deterministic ? 1 : 0;
    SampleArgs args = args_of(asks[i / 15]);
    args.draws = draws;
    args.seed = i;
    reports[i] = audit_of_draws(route, logits, spec, args);
  });
  for (std::size_t i = 0; i < reports.size(); ++i) {
    CAPTURE(i, reports[i].violations, reports[i].p_value);
    CHECK(reports[i].passed == 1);
    CHECK(reports[i].conclusive == 1);
    CHECK(reports[i].draws == static_cast<std::uint64_t>(8 * draws));
    CHECK(reports[i].replay ==
          (deterministic ? SAMPLING_RT_CHECK_PASSED : SAMPLING_RT_CHECK_SKIPPED));
    CHECK(reports[i].per_row_parameters == reports[i].replay);
  }
}

TEST_CASE("cpu: the audit passes on recorded logits in every preset and dtype") {
  check_audits(kCpu, true, 300);
}

TEST_CASE("gpu: the audit passes on 1800000 draws in every preset and dtype", "[gpu]") {
  require_gpu();
  check_audits(kGpu, true, 5000);
}

TEST_CASE("gpu: the audit passes on 1800000 draws without determinism", "[gpu]") {
  require_gpu();
  check_audits(kGpu, false, 5000);
}

ON_CPU_AND_GPU(audit_varied, "the audit passes on rows and parameters of every kind") {
  for (const bool deterministic : {true, false}) {
    Random random(deterministic ? 5 : 6);
    const Logits logits = varied_rows(8 * kRowKinds, 9001, Dtype::f32, random);
    const VariedParameters parameters(8 * kRowKinds, 9001, random);
    sampling_rt::Spec spec = spec_of(logits);
    spec.deterministic = deterministic ? 1 : 0;
    SampleArgs args = parameters.args();
    args.seeds = {};
    args.draws = 200;
    const sampling_rt::AuditReport report = audit_of_draws(route, logits, spec, args);
    CAPTURE(deterministic, report.violations, report.p_value, report.replay,
            report.per_row_parameters);
    CHECK(report.passed == 1);
  }
}

}  // namespace
}  // namespace srt::test
