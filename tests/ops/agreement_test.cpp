// The GPU against the CPU, and against float64.
#include <mutex>

#include "common/parallel.hpp"
#include "tests/support/rows.hpp"

namespace srt::test {
namespace {

struct Trial {
  std::size_t vocab;
  std::size_t rows;
  std::size_t variant;  ///< Picks the dtype, the chain, the tie rule and the k bucket.
  std::uint64_t seed;
  std::int64_t draws = 1;
  bool in_runs = false;  ///< Rows with runs and a large k, in place of every kind of both.
};

/// Runs the trials on many threads at once, and describes the rows where a route is not the CPU.
std::vector<std::string> disagreements(const std::vector<Trial>& trials,
                                       std::size_t threads = hardware_threads()) {
  const std::vector<Route> routes = gpu_routes();
  std::mutex mutex;
  std::vector<std::string> found;
  const auto run = [&](std::size_t i) {
    const Trial& trial = trials[i];
    Random random(trial.seed);
    const Dtype dtype = kDtypes[trial.variant % 3];
    const Logits logits = trial.in_runs ? rows_with_runs(trial.rows, trial.vocab, dtype, random)
                                        : varied_rows(trial.rows, trial.vocab, dtype, random,
                                                      trial.seed * trial.rows);
    VariedParameters parameters(trial.rows, trial.vocab, random);
    if (trial.in_runs) {
      for (std::int32_t& k : parameters.top_ks)
        k = random.one_of({100, 200, 600, 1024, 1024, 1536, 3000});
    }
    sampling_rt::Spec spec = spec_of(logits, kPresets[trial.variant % 5], trial.variant % 4 == 3);
    spec.k = std::array{64, 1024, 0}[trial.variant / 3 % 3];
    SampleArgs args = parameters.args();
    args.draws = trial.draws;
    const Drawn expected = sample(kCpu, logits, spec, args);
    for (const Route route : routes) {
      const Drawn drawn = sample(route, logits, spec, args);
      const std::lock_guard lock(mutex);
      for (std::size_t at = 0; at < drawn.tokens.size() && found.size() < 20; ++at) {
        const std::size_t row = at / static_cast<std::size_t>(trial.draws);
        if (drawn.tokens[at] == expected.tokens[at] && drawn.status[row] == expected.status[row])
          continue;
        found.push_back((Catch::ReusableStringStream()
                         << spec.to_json() << " seed " << trial.seed << " row " << row << " kind "
                         << (trial.seed * trial.rows + row) % kRowKinds << " blocks "
                         << route.blocks_per_row << " T " << parameters.temperatures[row] << " k "
                         << parameters.top_ks[row] << " p " << parameters.top_ps[row] << " min_p "
                         << parameters.min_ps[row] << ": " << drawn.tokens[at] << ", not "
                         << expected.tokens[at] << "\n")
                            .str());
      }
    }
  };
  parallel_for(trials.size(), run, threads);
  return found;
}

const std::vector<std::string> kNone;

TEST_CASE("gpu: every route gives the CPU's token on 108000 rows", "[gpu]") {
  std::vector<Trial> trials;
  for (std::size_t i = 0; i < 60; ++i) trials.push_back({9001, 1800, i % 15, i});
  CHECK(disagreements(trials) == kNone);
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
  CHECK(disagreements(trials) == kNone);
}

// The first list overflows. The second may be short, long, too short for the cut, or overflow too.
TEST_CASE("gpu: every route gives the CPU's token where the large values are neighbours", "[gpu]") {
  std::vector<Trial> trials;
  for (const std::size_t variant : {3U, 4U, 5U, 12U, 21U, 22U}) {
    trials.push_back({20011, 1000, variant, variant, 4, true});
    trials.push_back({151936, 150, variant, variant, 4, true});
  }
  CHECK(disagreements(trials) == kNone);
}

// Small enough to run under compute-sanitizer, and large enough to take every path.
TEST_CASE("gpu: every route gives the CPU's token on a few rows of each kind", "[gpu][sanitize]") {
  CHECK(disagreements({{20011, 4 * kRowKinds, 0, 1},
                       {32768, 2 * kRowKinds, 23, 2},
                       {20011, 24, 12, 3, 1, true}},
                      kSanitizedThreads) == kNone);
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
    Ids tokens(static_cast<std::size_t>(logits.rows * draws));
    SampleArgs args = args_of(asks[i / 15]);
    args.logits = logits.data.data();
    args.batch = logits.rows;
    args.draws = draws;
    args.seed = i;
    args.tokens = tokens.data();
    reports[i] = runtime().kernel(spec, route.device).audit(args);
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

ON_EVERY_ROUTE(audit_varied, "the audit passes on rows and parameters of every kind") {
  for (const bool deterministic : {true, false}) {
    Random random(deterministic ? 5 : 6);
    const Logits logits = varied_rows(8 * kRowKinds, 9001, Dtype::f32, random);
    const VariedParameters parameters(8 * kRowKinds, 9001, random);
    sampling_rt::Spec spec = spec_of(logits);
    spec.deterministic = deterministic ? 1 : 0;
    Ids tokens(8 * kRowKinds * 200);
    SampleArgs args = parameters.args();
    args.seeds = {};
    args.logits = logits.data.data();
    args.batch = logits.rows;
    args.draws = 200;
    args.tokens = tokens.data();
    args.blocks_per_row = route.blocks_per_row;
    const sampling_rt::AuditReport report = runtime().kernel(spec, route.device).audit(args);
    CAPTURE(deterministic, report.violations, report.p_value, report.replay,
            report.per_row_parameters);
    CHECK(report.passed == 1);
  }
}

}  // namespace
}  // namespace srt::test
