// The CPU back end against a float64 oracle, and the tokens that every release must keep.
#include "cpu/sample.hpp"

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <numeric>
#include <utility>

#include "cache/digest.hpp"
#include "common/text.hpp"
#include "tests/support/rows.hpp"
#include "tests/support/specs.hpp"

namespace srt::test {
namespace {

using Distribution = std::vector<double>;

Distribution softmax(const std::vector<double>& logits) {
  const double top = std::ranges::max(logits);
  Distribution p;
  for (const double x : logits) p.push_back(std::exp(x - top));
  const double sum = std::accumulate(p.begin(), p.end(), 0.0);
  for (double& share : p) share /= sum;
  return p;
}

/// As engines do it: each stage in turn sorts, masks with -inf, and takes a softmax anew.
Distribution oracle(std::vector<double> logits, const std::string& stages, bool all_ties, Ask ask,
                    double p_shift, double min_p_shift) {
  std::vector<std::size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](std::size_t i) { return logits[i]; });
  for (const std::string& stage : split(stages, ',')) {
    const Distribution p = softmax(logits);
    double ahead = 0;
    double last_kept = 0;
    for (std::size_t rank = 0; rank < order.size(); ++rank) {
      double& logit = logits[order[rank]];
      const bool cut =
          (stage == "top_k" && ask.top_k > 0 && std::cmp_greater_equal(rank, ask.top_k)) ||
          (stage == "top_p" && ask.top_p < 1 && ahead >= ask.top_p + p_shift) ||
          (stage == "min_p" && ask.min_p > 0 &&
           p[order[rank]] < (ask.min_p + min_p_shift) * p[order[0]]);
      ahead += p[order[rank]];
      if (rank > 0 && cut && !(all_ties && logit == last_kept)) {
        logit = -HUGE_VAL;
      } else {
        last_kept = logit;
      }
      if (stage == "temperature") logit /= ask.temperature;
    }
  }
  return softmax(logits);
}

struct Prepared {
  Prepared(const std::vector<float>& values, const std::string& chain, bool all_ties, Ask ask)
      : spec(sample_spec(Dtype::f32, std::ssize(values), 0, true, all_ties, chain)),
        row(workspace, spec, params_of(values, ask), params_of(values, ask).inputs_at(0)) {}

  static SampleParams params_of(const std::vector<float>& values, Ask ask) {
    SampleParams params{};
    params.logits = values.data();
    params.temperature.scalar = ask.temperature;
    params.top_k.scalar = ask.top_k;
    params.top_p.scalar = ask.top_p;
    params.min_p.scalar = ask.min_p;
    params.preparation.repetition.scalar = 1;
    params.history.dry_base.scalar = 1;
    params.history.dry_allowed_length.scalar = 1;
    return params;
  }

  /// The exact probability of each token. Along either random word a token's values are one
  /// interval, whose end is found by bisection.
  Distribution distribution(bool by_tiles) {
    Distribution p(spec.vocab);
    const auto group = [&](u64 low) { return row.draw({low, 0}) / (by_tiles ? kTileTokens : 1); };
    for_each_interval(group, [&](u64 low, double share) {
      const auto token = [&](u64 high) { return row.draw({low, high}); };
      for_each_interval(token, [&](u64 high, double within) { p[token(high)] += share * within; });
    });
    return p;
  }

  static void for_each_interval(const auto& outcome, const auto& visit) {
    for (u64 first = 0;;) {
      u64 last = first;
      const auto same = outcome(first);
      if (outcome(~0ULL) == same) last = ~0ULL;
      for (u64 step = 1ULL << 63; step != 0; step /= 2) {
        if (step <= ~last && outcome(last + step) == same) last += step;
      }
      visit(first, (static_cast<double>(last - first) + 1) * 0x1p-64);
      if (last == ~0ULL) return;
      first = last + 1;
    }
  }

  Spec spec;
  cpu::Workspace workspace{*cpu::supported_passes().front()};
  cpu::PreparedRow row;
};

double total_variation(const Distribution& a, const Distribution& b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0, std::plus{},
                               [](double x, double y) { return std::abs(x - y) / 2; });
}

TEST_CASE("the exact distribution of a draw is within e of float64 for every order of the stages") {
  Random random(1);
  std::vector<std::string> stages{"min_p", "temperature", "top_k", "top_p"};
  for (int trial = 0; trial < 24 * 12; ++trial) {
    std::ranges::next_permutation(stages);
    const std::string chain = stages[0] + "," + stages[1] + "," + stages[2] + "," + stages[3];
    const auto vocab = random.one_of<std::size_t>({5, 60, 60, 300, 300, 2100});
    const auto kind = random.one_of<std::size_t>({0, 1, 2, 5, 9, 13});
    const std::vector<float> values =
        varied_rows(1, vocab, random.one_of({Dtype::f32, Dtype::bf16}), random, kind).values();
    const Ask ask{random.one_of({0.3F, 1.0F, 2.5F, 9.0F}), random.one_of({0, 0, 3, 40}),
                  random.one_of({1.0F, 0.33F, 0.77F, 0.97F}),
                  random.one_of({0.0F, 0.0F, 0.01F, 0.3F})};
    const bool all_ties = random.below(2) == 0;
    const bool unfiltered = (ask.top_k == 0 || std::cmp_greater_equal(ask.top_k, vocab)) &&
                            ask.top_p == 1 && ask.min_p == 0;
    const Distribution ours = Prepared(values, chain, all_ties, ask).distribution(unfiltered);

    const double e = 1e-6 + static_cast<double>(vocab) * 0x1p-40;
    double distance = 1;
    for (const double shift : {0.0, -e, e}) {
      distance =
          std::min(distance, total_variation(ours, oracle({values.begin(), values.end()}, chain,
                                                          all_ties, ask, shift, -shift)));
    }
    CAPTURE(trial, chain, vocab, kind, all_ties, ask.temperature, ask.top_k, ask.top_p, ask.min_p);
    CHECK(distance <= e);
  }
}

TEST_CASE("the extreme random values give no masked or weightless token") {
  std::vector<float> values(3000, -kInf);
  values[0] = values[2999] = kNan;
  values[1] = values[2998] = -200;
  values[1500] = 1;
  values[1501] = 2;
  for (const Ask ask :
       {Ask{}, Ask{.top_k = 2000}, Ask{.top_p = 0.99999994F}, Ask{.min_p = 1e-45F}}) {
    Prepared prepared(values, "hf", false, ask);
    std::set<u32> drawn;
    for (const u64 low : {0ULL, ~0ULL})
      drawn.insert({prepared.row.draw({low, 0}), prepared.row.draw({low, ~0ULL})});
    CHECK(drawn == std::set<u32>{1500, 1501});
  }
}

TEST_CASE("a token with 2^-39 of the largest weight can be drawn") {
  for (const u32 light : {1U, 2000U}) {
    std::vector<float> values(2001, -kInf);
    values[0] = 0;
    values[light] = -39 * std::log(2.0F);
    for (const Ask ask : {Ask{}, Ask{.top_k = 2}}) {
      CHECK(Prepared(values, "hf", false, ask).row.draw({~0ULL, ~0ULL}) == light);
    }
  }
}

TEST_CASE("the same values give the same tokens in every dtype and rounding mode") {
  Random random(2);
  std::vector<float> values(std::size_t{40} * 3000);
  for (float& value : values) value = static_cast<float>(random.below(200)) / 16;
  const VariedParameters parameters(40, 3000, random);
  const Drawn expected = sample(kCpu, Logits::of(values, 3000, Dtype::f32), parameters.args());
  for (const Dtype dtype : kDtypes) {
    const Logits logits = Logits::of(values, 3000, dtype);
    std::fesetround(FE_UPWARD);
    const Drawn drawn = sample(kCpu, logits, parameters.args());
    CHECK(std::fegetround() == FE_UPWARD);
    std::fesetround(FE_TONEAREST);
    CHECK(drawn == expected);
  }
}

// Deterministic tokens are released behaviour. A change to these values breaks users.
ON_CPU_AND_GPU(golden, "deterministic tokens are the golden ones") {
  const Logits recorded = Logits::read(kRecording);
  CHECK(
      sample(route, recorded, args_of({.temperature = 0.8F, .top_k = 50, .top_p = 0.9F, .seed = 1}))
          .tokens == Ids{7999, 197, 2109, 657, 260, 9647, 2501, 277});
  CHECK(sample(route, recorded, args_of({.temperature = 1.5F, .seed = 2, .position = 3})).tokens ==
        Ids{9795, 15697, 2109, 339, 407, 314, 25692, 277});

  Random random(2026);
  Ids all;
  for (const char* chain : kPresets) {
    const Logits logits = varied_rows(8 * kRowKinds, 9001, Dtype::f32, random);
    const VariedParameters parameters(8 * kRowKinds, 9001, random);
    SampleArgs args = parameters.args();
    args.draws = 8;
    std::ranges::copy(sample(route, logits, spec_of(logits, chain), args).tokens,
                      std::back_inserter(all));
  }
  CHECK(cache::Digest::of({reinterpret_cast<const char*>(all.data()), all.size() * sizeof all[0]})
            .hex() == "1471a283dc16166095bf21423c0daf06");
}

}  // namespace
}  // namespace srt::test
