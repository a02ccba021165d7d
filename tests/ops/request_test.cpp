// Masks, bias, penalties, logprobs and `filter`, in seeded random combinations.
#include <algorithm>
#include <cmath>

#include "common/parallel.hpp"
#include "tests/support/request_batch.hpp"

namespace srt::test {
namespace {

/// The combinations, by their index, for which holds(combination, index) is false.
template <class Holds>
std::vector<std::size_t> failing(const std::vector<Combination>& all, Holds holds,
                                 std::size_t threads = hardware_threads()) {
  std::vector<char> held(all.size());
  parallel_for(all.size(), [&](std::size_t i) { held[i] = holds(all[i], i) ? 1 : 0; }, threads);
  std::vector<std::size_t> failed;
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (held[i] == 0) failed.push_back(i);
  }
  return failed;
}

const std::vector<std::size_t> kNoFailures;

TEST_CASE("a request gives the token that its prepared row gives alone") {
  const auto passes = [](const Combination& wanted, std::size_t seed) {
    RequestBatch batch(wanted, seed);
    const Drawn drawn = batch.served(kCpu, 0).drawn;
    const std::vector<float> values = batch.logits.values();
    std::vector<float> prepared;
    for (std::size_t row = 0; row < wanted.rows; ++row) {
      const auto own = std::span(values).subspan(row * wanted.vocab, wanted.vocab);
      std::ranges::copy(batch.requests.prepared(batch.spec, {own.begin(), own.end()}, row),
                        std::back_inserter(prepared));
      if (batch.requests.is_invalid(batch.spec, row)) batch.parameters.temperatures[row] = kNan;
    }
    const Logits plain = Logits::of(prepared, batch.logits.vocab, Dtype::f32);
    sampling_rt::Spec spec = spec_of(plain, wanted.chain, wanted.all_ties);
    spec.input = batch.spec.input;
    Drawn expected = sample(kCpu, plain, spec, batch.parameters.args());
    for (std::size_t row = 0; row < wanted.rows; ++row)
      expected.status[row] |= drawn.status[row] & SAMPLING_RT_ROW_BAD_ID;
    return drawn == expected;
  };
  CHECK(failing(combinations(), passes) == kNoFailures);
}

bool audit_passes(Route route, const Combination& wanted, std::size_t seed, bool deterministic) {
  RequestBatch batch(wanted, seed + 100);
  batch.with_logprobs.deterministic = deterministic ? 1 : 0;
  const bool has_logprobs = wanted.logprobs != SAMPLING_RT_LOGPROBS_NONE;
  SampleArgs args = batch.args;
  args.seeds = {};
  args.logits = batch.logits.data.data();
  args.batch = batch.logits.rows;
  args.draws = 20;
  const std::size_t outputs = wanted.rows * 20;
  Ids ids(outputs * 34);
  std::vector<float> logprobs(outputs * 33);
  args.tokens = ids.data();
  if (has_logprobs) {
    args.top_count = 32;
    args.rank = &ids[outputs];
    args.top_ids = &ids[2 * outputs];
    args.logprob = logprobs.data();
    args.top_logprobs = &logprobs[outputs];
  }
  const sampling_rt::AuditReport report =
      runtime().kernel(batch.with_logprobs, route.device).audit(args);
  return report.passed == 1 &&
         report.logprobs == (has_logprobs ? SAMPLING_RT_CHECK_PASSED : SAMPLING_RT_CHECK_SKIPPED);
}

std::vector<Combination> first_combinations(std::size_t count) {
  std::vector<Combination> some = combinations();
  some.resize(count);
  return some;
}

TEST_CASE("cpu: requests and their logprobs pass the float64 audit") {
  const auto passes = [](const Combination& wanted, std::size_t seed) {
    return audit_passes(kCpu, wanted, seed, true);
  };
  CHECK(failing(first_combinations(7), passes) == kNoFailures);
}

TEST_CASE("gpu: requests and their logprobs pass the float64 audit without determinism", "[gpu]") {
  require_gpu();
  const auto passes = [](const Combination& wanted, std::size_t seed) {
    return audit_passes(kGpu, wanted, seed, false);
  };
  CHECK(failing(first_combinations(4), passes) == kNoFailures);
}

TEST_CASE("filter writes the distribution of the processed logprobs") {
  const auto passes = [](Combination wanted, std::size_t seed) {
    wanted.logprobs = SAMPLING_RT_LOGPROBS_PROCESSED;
    const RequestBatch batch(wanted, seed + 200);
    const Served served = batch.served(kCpu, 32);
    const Filtered filtered = batch.filtered(kCpu, false);
    const std::vector<float> probabilities = filtered.rows.values();
    const std::vector<float> logits = batch.filtered(kCpu, true).rows.values();
    bool holds = filtered.status == served.drawn.status;
    for (std::size_t row = 0; row < wanted.rows; ++row) {
      const std::size_t first = row * wanted.vocab;
      double sum = 0;
      std::size_t kept = 0;
      for (std::size_t at = first; at < first + wanted.vocab; ++at) {
        sum += probabilities[at];
        kept += logits[at] > -kInf ? 1U : 0U;
        holds = holds && (probabilities[at] == 0 || logits[at] > -kInf);
      }
      holds = holds &&
              std::abs(sum - ((filtered.status[row] & SAMPLING_RT_ROW_EMPTY) != 0 ? 0 : 1)) < 2e-6;
      for (std::size_t i = 0; i < 32; ++i) {
        const int id = served.top_ids[row * 32 + i];
        holds = holds && (id >= 0) == (i < kept);
        if (id < 0) continue;
        const double expected = std::exp(double{float_of(served.top_logprobs[row * 32 + i])});
        holds = holds &&
                std::abs(probabilities[first + static_cast<std::size_t>(id)] - expected) < 2e-6;
      }
    }
    return holds;
  };
  CHECK(failing(first_combinations(7), passes) == kNoFailures);
}

bool routes_agree(const std::vector<Route>& routes, const Combination& wanted, std::size_t seed) {
  const RequestBatch batch(wanted, seed + 300);
  const bool to_logits = seed % 3 == 1;
  const std::int32_t top_count = std::array{5, 32, 20, 1, 0}[seed % 5];
  const Served served = batch.served(kCpu, top_count);
  const Filtered filtered = batch.filtered(kCpu, to_logits);
  return std::ranges::all_of(routes, [&](Route route) {
    return batch.served(route, top_count) == served && batch.filtered(route, to_logits) == filtered;
  });
}

TEST_CASE("gpu: every route gives the CPU's tokens, logprobs and filtered rows", "[gpu]") {
  const std::vector<Route> routes = gpu_routes();
  for (const std::size_t round : {0U, 30U, 60U}) {
    CAPTURE(round);
    CHECK(failing(combinations(), [&](const Combination& wanted, std::size_t i) {
            return routes_agree(routes, wanted, round + i);
          }) == kNoFailures);
  }
}

TEST_CASE("emulated: every route gives the CPU's tokens, logprobs and filtered rows",
          "[emulated]") {
  const std::vector<Route> routes = emulated_routes({4});
  std::vector<Combination> some = first_combinations(3);
  for (Combination& wanted : some) wanted.rows = 3 * kRowKinds;
  CHECK(
      failing(
          some,
          [&](const Combination& wanted, std::size_t i) { return routes_agree(routes, wanted, i); },
          1) == kNoFailures);
}

TEST_CASE("gpu: a few requests of each kind, for memcheck", "[gpu][memcheck]") {
  const std::vector<Route> routes = gpu_routes();
  std::vector<Combination> some = first_combinations(2);
  for (Combination& wanted : some) wanted.rows = 8;
  CHECK(failing(some, [&](const Combination& wanted, std::size_t i) {
          return routes_agree({routes.front(), routes[routes.size() / 2]}, wanted, i);
        }) == kNoFailures);
}

TEST_CASE("gpu: a few short requests, for the sanitizer", "[gpu][sanitize]") {
  const std::vector<Route> routes = gpu_routes();
  const std::vector<Combination> some{
      {Dtype::f32, 9001, kAll, SAMPLING_RT_LOGPROBS_PROCESSED, 300, 4},
      {Dtype::bf16, 9001, kAll, SAMPLING_RT_LOGPROBS_RAW, 4200, 3}};
  const auto passes = [&](const Combination& wanted, std::size_t i) {
    return routes_agree({routes.front(), routes[routes.size() / 3]}, wanted, i + 1);
  };
  CHECK(failing(some, passes, kSanitizedThreads) == kNoFailures);
}

}  // namespace
}  // namespace srt::test
