// Sharded logits give what whole rows give, by either route.
#include "tests/support/shards.hpp"

#include <functional>
#include <mutex>

#include "tests/support/agreement.hpp"

namespace srt::test {
namespace {

struct ShardTrial {
  Combination wanted;
  std::size_t ranks;
  bool even;
  std::int64_t bound;  ///< Of the top-k that every row then gets. 0 leaves them as they are.
  std::int64_t draws = 1;
};

/// The first two are for the emulator and the sanitizer.
std::vector<ShardTrial> shard_trials() {
  constexpr auto kNoLogprobs = SAMPLING_RT_LOGPROBS_NONE;
  constexpr auto kProcessed = SAMPLING_RT_LOGPROBS_PROCESSED;
  constexpr unsigned kEvery = kAll | kBans | kEntropy | kKept;
  const Combination everything{Dtype::bf16, 9001, kEvery, kProcessed, 300, kRowKinds};
  const Combination plain{Dtype::bf16, 151936, 0, kNoLogprobs, 0, 2 * kRowKinds};
  const Combination probs{
      Dtype::f32, 20000, kProbs | kEntropy | kKept, kProcessed, 0, 3 * kRowKinds, "llamacpp", true};
  const Combination raw{Dtype::f16, 50257,         kEvery, SAMPLING_RT_LOGPROBS_RAW,
                        20000,      2 * kRowKinds, "vllm"};
  Combination few = everything;
  few.rows = 3;
  Combination many = everything;
  many.rows = 6 * kRowKinds;
  return {
      {everything, 3, false, 0},
      {everything, 3, false, 50},
      {few, 8, true, 0, 3},
      {many, 8, true, 1024, 2},
      {many, 32, false, 7},
      {many, 32, false, 0},
      {many, 1, true, 1},
      {plain, 8, true, 0},
      {plain, 8, true, 64},
      {plain, 4, false, 300},
      {probs, 2, false, 0},
      {probs, 5, false, 100},
      {raw, 4, false, 0},
      {{Dtype::f32, 111, kMask, kNoLogprobs, 0}, 8, true, 110},
      {{Dtype::bf16, 1 << 20, kAll | kBans, kNoLogprobs, 5000, 5}, 7, false, 40},
      {{Dtype::f32, 9000, 0, kProcessed, 0, 60, "llamacpp", false, kSigma | kXtc}, 3, false, 0},
      {{Dtype::bf16, 9001, kPenalties, kNoLogprobs, 300, 60, "hf", false, kOrdered}, 4, false, 20}};
}

std::string difference_in_sampling(Route route, const ReportingBatch& batch,
                                   const ShardedLogits& logits, Widths widths, std::int64_t bound) {
  const std::size_t outputs = batch.rows() * static_cast<std::size_t>(batch.args.draws);
  SampleArgs args = batch.args;
  const Reported expected(batch.spec, widths, outputs, args);
  const Drawn whole = sample(kCpu, batch.logits, batch.spec, args);

  const Reported reported(batch.spec, widths, outputs, args);
  Drawn drawn{Ids(outputs, -1), std::vector(batch.rows(), ~0U)};
  args.tokens = drawn.tokens.data();
  args.status = drawn.status.data();
  const sampling_rt_route taken = logits.run(route, batch.spec, args, logits.args(bound));
  if (taken != (bound != 0 ? SAMPLING_RT_ROUTE_CANDIDATES : SAMPLING_RT_ROUTE_ROWS)) return "route";
  if (drawn.status != whole.status) return "status";
  return drawn == whole ? reported.difference(expected) : "tokens";
}

std::string difference_in_scoring(Route route, const ReportingBatch& batch,
                                  const ShardedLogits& logits, Widths widths) {
  const Ids tokens = tokens_to_score(batch, Ids(batch.rows(), 5), 6);
  const Scored expected = scored(kCpu, batch, widths, tokens, true);
  const Scored sharded = scored(batch, widths, tokens, true,
                                [&](const sampling_rt::Spec& spec, const SampleArgs& args,
                                    const sampling_rt::ScoreArgs& own) {
                                  logits.run(route, spec, args, logits.args(), &own);
                                });
  if (sharded.status != expected.status) return "status of score";
  if (sharded.gradient != expected.gradient) return "gradient";
  return sharded.reported.difference(expected.reported);
}

std::vector<std::string> faults_with_shards(const std::vector<Route>& routes,
                                            const std::vector<ShardTrial>& trials,
                                            std::size_t threads) {
  std::mutex mutex;
  std::vector<std::string> faults;
  const auto run = [&](std::size_t i) {
    const ShardTrial& trial = trials[i];
    ReportingBatch batch(trial.wanted, 90 + i);
    batch.spec.k = 64;
    batch.args.draws = trial.draws;
    batch.args.draw_version = 2;
    if (i % 2 == 0) batch.args.seeds = {};  // One seed, which is mixed with each row's number.
    if (trial.bound != 0) {
      batch.args.exact_top_k = trial.wanted.all_ties ? 1 : 0;
      for (std::int32_t& k : batch.parameters.top_ks)
        k = static_cast<std::int32_t>(
            std::min<std::size_t>(1 + batch.random.below(2 * static_cast<std::size_t>(trial.bound)),
                                  static_cast<std::size_t>(trial.bound)));
    }
    const ShardedLogits logits(
        batch.logits, varied_widths(trial.wanted.vocab, trial.ranks, trial.even, batch.random));
    const Widths widths = i % 3 == 0 ? Widths{5, 0} : Widths{70, 90, true};
    const bool scores =
        trial.bound == 0 && trial.draws == 1 && trial.wanted.logprobs != SAMPLING_RT_LOGPROBS_NONE;
    for (const Route route : routes) {
      std::string found = difference_in_sampling(route, batch, logits, widths, trial.bound);
      if (scores && found.empty()) found = difference_in_scoring(route, batch, logits, widths);
      const std::lock_guard lock(mutex);
      if (found.empty()) continue;
      faults.push_back("trial " + std::to_string(i) + ", blocks " +
                       std::to_string(route.blocks_per_row) + ": " + found);
    }
  };
  parallel_for(trials.size(), run, threads);
  return faults;
}

std::vector<ShardTrial> first_shard_trials(std::size_t rows) {
  std::vector<ShardTrial> some = shard_trials();
  some.resize(2);
  for (ShardTrial& trial : some) trial.wanted.rows = rows;
  return some;
}

TEST_CASE("cpu: shards give what whole rows give") {
  CHECK(faults_with_shards({kCpu}, shard_trials(), hardware_threads()) == kNone);
}

TEST_CASE("emulated: shards give what whole rows give", "[emulated]") {
  CHECK(faults_with_shards(emulated_routes(), first_shard_trials(kRowKinds), 1) == kNone);
}

TEST_CASE("gpu: shards give what whole rows give", "[gpu]") {
  CHECK(faults_with_shards(gpu_routes(), shard_trials(), hardware_threads()) == kNone);
}

TEST_CASE("gpu: a few rows in shards, for the sanitizer", "[gpu][sanitize]") {
  const std::vector<Route> routes = gpu_routes();
  CHECK(faults_with_shards({routes[routes.size() / 3]}, first_shard_trials(2), kSanitizedThreads) ==
        kNone);
}

/// Rows of 12 equal logits, in three shards.
struct EqualShards {
  explicit EqualShards(std::size_t rows)
      : whole(Logits::of(std::vector(12 * rows, 1.0F), 12, Dtype::f32)),
        logits(whole, {5, 2, 6}),
        spec(spec_of(whole)),
        drawn{Ids(rows, -1), std::vector(rows, ~0U)} {
    args.batch = whole.rows;
    args.tokens = drawn.tokens.data();
    args.status = drawn.status.data();
  }

  [[nodiscard]] sampling_rt::ShardPlan plan(const sampling_rt::ShardArgs& shards) {
    spec.sharded = 1;
    return kCpu.kernel(spec).plan_shards(args, shards);
  }

  Logits whole;
  ShardedLogits logits;
  sampling_rt::Spec spec;
  Drawn drawn;
  SampleArgs args;
};

ON_CPU_AND_GPU(cuts_ties_across_shards, "top-k keeps the first of ties that span shards") {
  EqualShards equal(400);
  equal.args.top_k = 8;
  CHECK(equal.logits.run(route, equal.spec, equal.args, equal.logits.args()) ==
        SAMPLING_RT_ROUTE_CANDIDATES);
  CHECK(equal.drawn.support() == std::set{0, 1, 2, 3, 4, 5, 6, 7});
}

ON_CPU_AND_GPU(flags_a_broken_bound, "a row that breaks the bound on top-k is flagged") {
  EqualShards equal(5);
  const Ids top_ks{4, 5, 0, 12, 5};
  const std::vector temperatures{1.0F, 1.0F, 1.0F, 1.0F, 0.0F};
  equal.args.top_ks = per_row(top_ks.data());
  equal.args.temperatures = per_row(temperatures.data());
  equal.logits.run(route, equal.spec, equal.args, equal.logits.args(4));
  constexpr std::uint32_t kBad = SAMPLING_RT_ROW_BAD_PARAMETER;
  CHECK(equal.drawn.status == std::vector<std::uint32_t>{0, kBad, kBad, kBad, 0});
  CHECK(Ids(equal.drawn.tokens.begin() + 1, equal.drawn.tokens.end()) == Ids{0, 0, 0, 0});
}

TEST_CASE("the route by candidates is taken only where it is exact, and says why not") {
  const auto obstacle = [](const std::function<void(EqualShards&)>& change) -> std::string {
    EqualShards equal(2);
    equal.args.top_k = 3;
    change(equal);
    sampling_rt::ShardArgs shards = equal.logits.args();
    if (equal.plan(shards).route == SAMPLING_RT_ROUTE_CANDIDATES) return "none";
    shards.route = SAMPLING_RT_ROUTE_CANDIDATES;
    return message_of([&] { return equal.plan(shards); });
  };
  float logprobs[2];
  CHECK(obstacle([](EqualShards& e) { e.args.top_p = 0.5F; }) == "none");
  CHECK(obstacle([](EqualShards& e) { e.spec.chain = "joint"; }) == "none");
  CHECK(obstacle([](EqualShards& e) {
          e.spec.ties = SAMPLING_RT_TIES_ALL;
          e.args.top_k = 0;
          e.args.temperature = 0;
        }) == "none");
  CHECK(has(obstacle([](EqualShards& e) { e.args.top_k = 0; }), "top_k_bound"));
  CHECK(has(obstacle([](EqualShards& e) { e.args.top_k = 12; }), "the vocab"));
  CHECK(has(obstacle([](EqualShards& e) { e.spec.ties = SAMPLING_RT_TIES_TOP_K; }), "exact_top_k"));
  CHECK(has(obstacle([](EqualShards& e) {
              e.spec.chain = "joint";
              e.args.top_p = 0.5F;
            }),
            "top-p before top-k"));
  CHECK(has(obstacle([&](EqualShards& e) {
              e.spec.logprobs = SAMPLING_RT_LOGPROBS_RAW;
              e.args.logprob = logprobs;
            }),
            "raw"));
}

TEST_CASE("shards that cannot be a row are refused, and so is a kernel of the other kind") {
  EqualShards equal(2);
  const auto plan = [&](const Columns& widths, std::int32_t rank = 0) {
    sampling_rt::ShardArgs shards;
    shards.ranks = static_cast<std::int32_t>(widths.size());
    shards.rank = rank;
    shards.widths = widths.data();
    return equal.plan(shards);
  };
  CHECK(has(message_of([&] {
              return kCpu.kernel(equal.spec).plan_shards(equal.args, equal.logits.args());
            }),
            "sharded"));
  CHECK(plan({4, 4, 4}, 2).rows == 0);
  CHECK(has(message_of([&] { return plan({5, 6}); }), "at least the vocab (12)"));
  CHECK(has(message_of([&] { return plan({13, -1}); }), "widths[1]"));
  CHECK(has(message_of([&] { return plan({6, 6}, 2); }), "rank is 2"));
  CHECK(has(message_of([&] { return plan(Columns(33, 1)); }), "ranks is 33"));
  CHECK(has(message_of([&] { return sample(kCpu, equal.whole, equal.spec, {}); }), "sharded"));
  equal.args.top_k = 5;
  CHECK(has(message_of([&] { return equal.plan(equal.logits.args(4)); }), "top_k_bound (4)"));
}

}  // namespace
}  // namespace srt::test
