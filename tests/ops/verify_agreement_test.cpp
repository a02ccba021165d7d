// `verify` on rows, requests and trees of every kind: against `sample`, the audit and the CPU.
#include <algorithm>

#include "common/parallel.hpp"
#include "tests/support/drafted.hpp"

namespace srt::test {
namespace {

TEST_CASE("every rule passes the audit on rows and requests of every kind") {
  const int version = GENERATE(1, 2);
  std::uint64_t seed = 0;
  for (const Speculation& wanted : speculations()) {
    CAPTURE(version, ++seed);
    Drafted drafted(wanted, seed);
    drafted.target.draw_version = version;
    Verified verified = drafted.verified(kCpu);
    SampleArgs target = drafted.target;
    target.logits = drafted.logits.data.data();
    target.batch = static_cast<std::int64_t>(wanted.requests);
    target.tokens = verified.tokens.data();
    const sampling_rt::AuditReport report =
        sampling_rt::audit_verified(drafted.spec, target, drafted.args);
    CHECK(report.passed == 1);
    CHECK(report.draws > wanted.requests);
  }
}

TEST_CASE("match gives the tokens of sample, with accepted drafts counted as output") {
  const Speculation wanted{SAMPLING_RT_RULE_MATCH, Dtype::f32, 5, 6, 400, 6};
  Drafted drafted(wanted, 1);
  drafted.target.draw_version = GENERATE(1, 2);
  VariedRequests& requests = drafted.requests;
  for (std::size_t request = 0; request < wanted.requests; ++request)
    std::fill_n(&requests.outputs[request * 6 + 1], 5, -1);
  const Verified verified = drafted.verified(kCpu);
  CHECK(std::ranges::max(verified.accepted) >= 3);

  sampling_rt::Spec spec = drafted.spec;
  spec.op = SAMPLING_RT_OP_SAMPLE;
  spec.rule = SAMPLING_RT_RULE_REJECTION;
  const Ids masks = requests.mask_indices;
  for (std::size_t depth = 0; depth < wanted.nodes; ++depth) {
    for (std::size_t request = 0; request < wanted.requests; ++request) {
      requests.mask_indices[request] = masks[request * wanted.nodes + depth];
      if (depth == 0) continue;
      requests.outputs[request * 6 + depth] = verified.tokens[request * wanted.nodes + depth - 1];
      ++drafted.parameters.positions[request];
    }
    SampleArgs args = drafted.target;
    args.logits = drafted.logits.row(static_cast<std::int64_t>(depth));
    args.batch = 400;
    args.row_stride = 30;
    const Ids sampled = sample(kCpu, drafted.logits, spec, args).tokens;
    for (std::size_t request = 0; request < wanted.requests; ++request) {
      const bool emitted = static_cast<int>(depth) <= verified.accepted[request];
      REQUIRE(verified.tokens[request * wanted.nodes + depth] == (emitted ? sampled[request] : -1));
    }
  }
}

const Ids kNoneDiffer;

/// The speculations, by their index, on which a route differs from the CPU.
Ids differing(const std::vector<Route>& routes, const std::vector<Speculation>& all,
              std::uint64_t seed, std::size_t threads = hardware_threads()) {
  Ids found(all.size(), -1);
  const auto run = [&](std::size_t i) {
    Drafted drafted(all[i], seed + i);
    if (all[i].rule == SAMPLING_RT_RULE_TARGET_ONLY && seed % 2 == 0)
      drafted.args.threshold_acc = 0.3F;
    const Verified expected = drafted.verified(kCpu);
    if (!std::ranges::all_of(routes,
                             [&](Route route) { return drafted.verified(route) == expected; }))
      found[i] = static_cast<int>(i);
  };
  parallel_for(all.size(), run, threads);
  std::erase(found, -1);
  return found;
}

TEST_CASE("gpu: every route and schedule verifies as the CPU does", "[gpu]") {
  for (const std::uint64_t seed : {100U, 201U, 300U})
    CHECK(differing(gpu_routes(), speculations(), seed) == kNoneDiffer);
}

/// Steps of 4% in probability, over sixteen tiles; `together` puts the likely tokens in the first.
Logits staircase(bool together) {
  constexpr std::size_t kSteps = 16384;
  std::vector<float> values(kSteps);
  for (std::size_t rank = 0; rank < kSteps; ++rank)
    values[together ? rank : rank * 1031 % kSteps] = -0.04F * static_cast<float>(rank);
  return Logits::of(values, kSteps, Dtype::f32);
}

ON_CPU_AND_GPU(check_drafts_at_the_cut, "a draft is accepted as far as top-p keeps it") {
  // The first n tokens weigh 1 - exp(-0.04 n), so top-p 0.1, 0.5 and 0.9 keep 3, 18 and 58.
  for (const auto& [top_p, kept] : {std::pair{0.1F, 3}, {0.5F, 18}, {0.9F, 58}}) {
    for (const bool together : {false, true}) {
      CAPTURE(top_p, together);
      const Logits logits = staircase(together);
      const std::vector<float> q(static_cast<std::size_t>(logits.vocab), 1);
      Ids drafts;
      Ids expected;
      for (int rank = 0; rank < 100; ++rank) {
        drafts.push_back(together ? rank : rank * 1031 % static_cast<int>(logits.vocab));
        expected.push_back(rank < kept ? 1 : 0);
      }
      SampleArgs target = args_of({.top_p = top_p});
      target.batch = 100;
      target.row_stride = 0;
      VerifyArgs args = drafts_of(drafts, 2, 100);
      args.request_stride = args.draft_request_stride = 0;
      args.draft_values = q.data();
      const sampling_rt::Spec spec = verify_spec_of(logits, SAMPLING_RT_RULE_REJECTION);
      CHECK(verify(route, logits, spec, target, args).accepted == expected);
    }
  }
}

void check_top_p_alone(const std::vector<Route>& routes, Drafted& drafted, float top_p) {
  drafted.target.top_ks = drafted.target.min_ps = drafted.target.top_ps = {};
  drafted.target.top_p = top_p;
  for (const int version : {1, 2}) {
    drafted.target.draw_version = version;
    const Verified expected = drafted.verified(kCpu);
    for (const Route route : routes) CHECK((drafted.verified(route) == expected));
  }
}

TEST_CASE("gpu: with top-p alone, every route verifies as the CPU does", "[gpu]") {
  std::uint64_t seed = 400;
  const std::vector<Route> routes = gpu_routes();
  for (const Speculation& wanted : speculations()) {
    CAPTURE(++seed);
    Drafted drafted(wanted, seed);
    for (const float top_p : {0.3F, 0.95F, 0.9999F}) check_top_p_alone(routes, drafted, top_p);
    if (wanted.rule != SAMPLING_RT_RULE_TARGET_ONLY) continue;
    drafted.args.threshold_acc = 0.3F;
    check_top_p_alone(routes, drafted, 0.6F);
  }
}

TEST_CASE("emulated: every route and schedule verifies as the CPU does", "[emulated]") {
  const std::vector<Route> routes = emulated_routes({4});
  std::vector<Speculation> some = speculations();
  some.resize(3);
  for (Speculation& wanted : some) wanted.requests /= 4;
  CHECK(differing(routes, some, 0, 1) == kNoneDiffer);
  Drafted drafted(some[0], 1);
  check_top_p_alone({routes[0]}, drafted, 0.95F);
  Drafted tree(some[1], 1);
  check_top_p_alone({routes[1]}, tree, 0.6F);
}

ON_EVERY_ROUTE(first_step, "a request with no output yet verifies as one with only padding does") {
  Speculation wanted = speculations()[0];
  wanted.requests = route.trials(100, 25);
  Drafted drafted(wanted, 3);
  std::ranges::fill(drafted.requests.outputs, -1);
  const Verified expected = drafted.verified(kCpu);
  drafted.target.output_tokens = {};
  CHECK((drafted.verified(route) == expected));
}

// The blocks of a cluster divide a long output among them, and add up their counts.
ON_EVERY_ROUTE(counted_drafts, "an accepted draft counts once, after an output of any length") {
  Speculation wanted = speculations()[0];
  wanted.requests = 1;
  const Drafted drafted(wanted, 0);
  std::vector<float> values(wanted.nodes * wanted.vocab);
  for (std::size_t node = 0; node < wanted.nodes; ++node) {
    values[node * wanted.vocab + 7] = 5;
    values[node * wanted.vocab + 8] = 3.5;
  }
  const Logits logits = Logits::of(values, drafted.logits.vocab, wanted.dtype);
  const Ids drafts{7, 7, 7};
  VerifyArgs args = drafted.args;
  args.draft_tokens = sampling_rt::lists(drafts.data(), 3);
  SampleArgs target = args_of({.temperature = 0});
  target.frequency_penalty = 1;
  const auto check = [&](const auto& output) {
    CAPTURE(output.size());
    target.output_tokens =
        sampling_rt::lists(output.data(), static_cast<std::int32_t>(output.size()));
    CHECK(verify(route, logits, drafted.spec, target, args).tokens == Ids{7, 7, 8, -1});
  };
  check(Ids(10, 100));
  check(Ids(20000, 100));
  check(std::vector<std::int64_t>(10000, 100));
}

TEST_CASE("gpu: a few speculations of each kind, for memcheck", "[gpu][memcheck]") {
  const std::vector<Route> routes = gpu_routes();
  std::vector<Speculation> some = speculations();
  some.resize(3);
  for (Speculation& wanted : some) wanted.requests = 3;
  CHECK(differing({routes[routes.size() / 3]}, some, 0) == kNoneDiffer);
}

TEST_CASE("gpu: a few short speculations, for the sanitizer", "[gpu][sanitize]") {
  const std::vector<Route> routes = gpu_routes();
  const std::vector<Speculation> some{
      {SAMPLING_RT_RULE_REJECTION, Dtype::bf16, 9001, 3, 2, 20},
      {SAMPLING_RT_RULE_REJECTION, Dtype::f32, 9001, 2, 2, 0, false, true},
      {SAMPLING_RT_RULE_TARGET_ONLY, Dtype::f16, 9001, 3, 2, 0, true}};
  CHECK(differing({routes[routes.size() / 3]}, some, 0, kSanitizedThreads) == kNoneDiffer);
  Drafted drafted(some[0], 1);
  check_top_p_alone({routes[0]}, drafted, 0.95F);
}

}  // namespace
}  // namespace srt::test
