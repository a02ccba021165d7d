// Version 2 of the draw.
#include "core/draw.hpp"

#include <algorithm>

#include "cache/digest.hpp"
#include "core/philox.hpp"
#include "tests/support/agreement.hpp"
#include "tests/support/files.hpp"
#include "tests/support/request_batch.hpp"

namespace srt::test {
namespace {

SampleArgs version_2(const Ask& ask) {
  SampleArgs args = args_of(ask);
  args.draw_version = 2;
  return args;
}

std::vector<Trial> by_proposals(std::vector<Trial> trials) {
  for (Trial& trial : trials) trial.by_proposals = true;
  return trials;
}

TEST_CASE(
    "version 2 gives the unfiltered token whenever top-p keeps it, and never one that is cut") {
  const Logits logits = Logits::read(kRecording);
  const auto vocab = static_cast<std::size_t>(logits.vocab);
  const Ask ask{.temperature = 1.3F, .top_p = 0.7F, .draws = 500, .seed = 3};
  const std::vector<float> kept =
      filter(kCpu, logits, spec_of(logits), args_of({.temperature = 1.3F, .top_p = 0.7F}))
          .rows.values();
  const Ids proposed =
      sample(kCpu, logits, args_of({.temperature = 1.3F, .draws = 500, .seed = 3})).tokens;
  const Ids drawn = sample(kCpu, logits, version_2(ask)).tokens;
  std::size_t cut = 0;
  for (std::size_t i = 0; i < drawn.size(); ++i) {
    const auto keeps = [&](int token) {
      return kept[i / 500 * vocab + static_cast<std::size_t>(token)] > 0;
    };
    REQUIRE(keeps(drawn[i]));
    REQUIRE((drawn[i] == proposed[i]) == keeps(proposed[i]));
    cut += keeps(proposed[i]) ? 0U : 1U;
  }
  CHECK(cut > drawn.size() / 10);
}

TEST_CASE("the versions differ only where a top-p of at least a half is the only filter") {
  const Logits logits = Logits::read(kRecording);
  const auto differ = [&](Ask ask, const char* chain = "hf") {
    ask.draws = 50;
    const sampling_rt::Spec spec = spec_of(logits, chain);
    return sample(kCpu, logits, spec, args_of(ask)) != sample(kCpu, logits, spec, version_2(ask));
  };
  CHECK(differ({.temperature = 1.5F, .top_p = 0.5F}));
  CHECK(differ({.top_p = 0.9F}, "llamacpp"));
  CHECK(!differ({.temperature = 1.5F, .top_p = 0.49F}));
  CHECK(!differ({.temperature = 1.5F, .top_p = 0.9F}, "llamacpp"));
  CHECK(!differ({.top_k = 50, .top_p = 0.9F}));
  CHECK(!differ({.top_p = 0.9F, .min_p = 0.001F}));
  CHECK(!differ({}));
}

TEST_CASE("the default version is 1, or 2 without determinism, and no other is taken") {
  const Logits logits = Logits::read(kRecording);
  const auto drawn = [&](int deterministic, std::int64_t version) {
    sampling_rt::Spec spec = spec_of(logits);
    spec.deterministic = deterministic;
    SampleArgs args = args_of({.top_p = 0.9F, .draws = 50});
    args.draw_version = version;
    return sample(kCpu, logits, spec, args).tokens;
  };
  CHECK(drawn(1, 0) == drawn(1, 1));
  CHECK(drawn(0, 0) == drawn(1, 2));
  CHECK_REFUSES(drawn(1, 3), "draw_version is 3");
  CHECK_REFUSES(drawn(1, -1), "draw_version is -1");
  CHECK_REFUSES(filter(kCpu, logits, spec_of(logits), version_2({})), "draw_version is set");
}

// A change to this digest breaks users.
ON_CPU_AND_GPU(golden_2, "version 2 gives the golden tokens") {
  const Logits logits = Logits::read(kRecording);
  Ids all;
  for (const Ask& ask : {Ask{.top_p = 0.95F, .draws = 200, .seed = 1},
                         Ask{.temperature = 2, .top_p = 0.5F, .draws = 200, .seed = 2}})
    std::ranges::copy(sample(route, logits, version_2(ask)).tokens, std::back_inserter(all));
  CHECK(cache::Digest::of(bytes_of(all)).hex() == "68657debc3d4444032a2bde36c5a9be9");
}

/// The tokens that are `step` apart from 0 on, `count` in all, are equal, and the rest are masked.
Logits equal_tokens(std::size_t count, std::size_t step) {
  std::vector<float> values(20011, -kInf);
  for (std::size_t i = 0; i < count; ++i) values[i * step] = 1.5F;
  return Logits::of(values, 20011, Dtype::f32);
}

// Exactly half of the mass is ahead of the fifth token, so it is the first that is cut.
ON_EVERY_ROUTE(at_the_cut, "a proposal that lies exactly at the cut is not kept") {
  const SampleArgs args =
      version_2({.top_p = 0.5F, .draws = static_cast<std::int64_t>(route.trials(5000, 60))});
  for (const int step : {1, 3, 2500}) {
    const Logits logits = equal_tokens(8, static_cast<std::size_t>(step));
    const Drawn drawn = sample(route, logits, args);
    CHECK(drawn.support() == std::set{0, step, 2 * step, 3 * step});
    CHECK(drawn == sample(kCpu, logits, args));
  }
}

// Of 16 tiles of equal tokens, top-p keeps the first 8, and the top bit of an attempt picks the
// half.
ON_EVERY_ROUTE(all_rejected, "a row that keeps no proposal draws with the last attempt's bits") {
  const Logits logits = equal_tokens(16384, 1);
  for (u64 position = 0, found = 0; found < 4; ++position) {
    const RandomSource random{7, position, Stream::draw};
    u32 attempt = 0;
    while (attempt < kProposals && random.bits(attempt).low >> 63 != 0) ++attempt;
    if (attempt < kProposals - found % 2) continue;  // Every other time, the last may be kept.
    ++found;
    const Bits128 bits = random.bits(attempt);
    const u64 expected =
        attempt == kProposals ? bits.low >> 51 : (bits.low >> 60) * 1024 + (bits.high >> 54);
    CHECK(
        sample(route, logits, version_2({.top_p = 0.5F, .seed = 7, .position = position})).tokens ==
        Ids{static_cast<int>(expected)});
  }
}

TEST_CASE("gpu: in version 2, every route gives the CPU's token on 108000 rows", "[gpu]") {
  std::vector<Trial> trials;
  for (std::size_t i = 0; i < 60; ++i) trials.push_back({9001, 1800, i % 15, i});
  CHECK(disagreements(gpu_routes(), by_proposals(trials)) == kNone);
}

TEST_CASE("gpu: in version 2, every route gives the CPU's token at vocabularies from 1 to 2^22",
          "[gpu]") {
  std::vector<Trial> trials;
  std::size_t variant = 0;
  for (const std::size_t vocab :
       {151936U, 4194304U, 128256U, 262144U, 1U, 32000U, 111U, 7U, 1024U, 262208U, 50257U})
    trials.push_back({vocab, vocab > 1000000 ? 15U : 150U, variant++, 5, 20});
  CHECK(disagreements(gpu_routes(), by_proposals(trials)) == kNone);
}

TEST_CASE("gpu: version 2 on a few rows of each kind", "[gpu][sanitize]") {
  const std::vector<Route> routes = gpu_routes();
  CHECK(disagreements({routes.front(), routes.back()}, by_proposals({{20011, 2 * kRowKinds, 0, 1}}),
                      kSanitizedThreads) == kNone);
}

TEST_CASE("emulated: in version 2, every route gives the CPU's token", "[emulated]") {
  CHECK(disagreements(emulated_routes({16}),
                      by_proposals({{20011, 6 * kRowKinds, 0, 1},
                                    {32768, 4 * kRowKinds, 23, 2},
                                    {20011, 2 * kRowKinds, 4, 3}}),
                      1) == kNone);
}

/// Processed logprobs need the cut, and raw ones do not.
void check_requests(const std::vector<Route>& routes, const Combination& wanted) {
  CAPTURE(wanted.vocab);
  RequestBatch batch(wanted, 11);
  batch.parameters.leave_top_p_alone(batch.random);
  batch.args.draw_version = 2;
  const Served expected = batch.served(kCpu, 5);
  for (const Route route : routes) {
    CHECK((batch.served(route, 5) == expected));
    CHECK(sample(route, batch.logits, batch.with_logprobs, batch.args) == expected.drawn);
  }
}

TEST_CASE("gpu: in version 2, a request has the CPU's token with or without logprobs", "[gpu]") {
  const std::vector<Route> routes = gpu_routes();
  for (const Combination& wanted : combinations()) check_requests(routes, wanted);
}

TEST_CASE("emulated: in version 2, a request has the CPU's token with or without logprobs",
          "[emulated]") {
  const std::vector<Route> routes = emulated_routes();
  for (const std::size_t i : {0U, 1U, 2U}) {
    Combination wanted = combinations()[i];
    wanted.rows = 2 * kRowKinds;
    check_requests(routes, wanted);
  }
}

/// The likeliest 9001 tokens of a model's vocabulary are mostly its first. The last row is flat.
void check_version_2_audits(Route route, std::int64_t draws) {
  const Logits recorded = Logits::read(kRecording);
  const std::vector<float> whole = recorded.values();
  std::vector<float> values;
  for (std::int64_t row = 0; row < 7; ++row)
    std::copy_n(whole.begin() + row * recorded.vocab, 9001, std::back_inserter(values));
  Random random(1);
  std::generate_n(std::back_inserter(values), 9001, [&] { return random.bell(); });

  const std::array asks{
      Ask{.temperature = 1.5F, .top_p = 0.95F}, Ask{.temperature = 0.8F, .top_p = 0.5F},
      Ask{.temperature = 2, .top_p = 0.99F}, Ask{.top_p = 0.9F}, Ask{.top_p = 0.7F}};
  std::vector<sampling_rt::AuditReport> reports(kPresets.size());
  parallel_for(reports.size(), [&](std::size_t i) {
    const Logits logits = Logits::of(values, 9001, kDtypes[i % 3]);
    SampleArgs args = version_2(asks.at(i));
    args.draws = draws;
    args.seed = i;
    reports[i] = audit_of_draws(route, logits, spec_of(logits, kPresets.at(i), i == 3), args);
  });
  for (std::size_t i = 0; i < reports.size(); ++i) {
    CAPTURE(i, reports[i].violations, reports[i].p_value);
    CHECK(reports[i].passed == 1);
    CHECK(reports[i].conclusive == 1);
    CHECK(reports[i].draws == static_cast<std::uint64_t>(8 * draws));
  }
}

TEST_CASE("cpu: version 2 passes the audit in every preset") {
  check_version_2_audits(kCpu, 20000);
}

TEST_CASE("gpu: version 2 passes the audit on 10^8 draws over every preset", "[gpu]") {
  require_gpu();
  check_version_2_audits(kGpu, 2500000);
}

}  // namespace
}  // namespace srt::test
