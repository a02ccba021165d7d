// What a verifier must do, on a vocabulary of three.
#include <cmath>
#include <map>

#include "tests/support/markov.hpp"

namespace srt::test {
namespace {

using sampling_rt::lists;
constexpr auto kRejection = SAMPLING_RT_RULE_REJECTION;
constexpr auto kTargetOnly = SAMPLING_RT_RULE_TARGET_ONLY;

/// `requests` on the same rows of logits.
SampleArgs many(std::size_t requests) {
  SampleArgs target;
  target.batch = static_cast<std::int64_t>(requests);
  target.seed = 11;
  return target;
}

/// Every request has the same target and draft distributions.
Verified verify_shared(Route route, const Logits& logits, sampling_rt_rule rule,
                       const SampleArgs& target, VerifyArgs args, const std::vector<float>& q) {
  args.request_stride = args.draft_request_stride = 0;
  if (rule == kRejection) args.draft_values = q.data();
  return verify(route, logits, verify_spec_of(logits, rule), target, args);
}

double share_of_first(const Verified& verified, int token) {
  const std::size_t nodes = verified.tokens.size() / verified.accepted.size();
  double count = 0;
  for (std::size_t at = 0; at < verified.tokens.size(); at += nodes)
    count += verified.tokens[at] == token ? 1 : 0;
  return count;
}

/// A step of decoding for each request: drafts two tokens with the verifier's own seed, and
/// verifies.
Verified speculate(Route route, sampling_rt_rule rule, const Ids& previous,
                   const std::vector<std::int64_t>& positions) {
  SampleArgs args = many(previous.size());
  args.positions = per_row(positions.data());
  const Ids first = sample(kCpu, logits_for(rows_after(kDraft, previous), 3), args).tokens;
  SampleArgs twice = args;
  twice.draws = 2;
  const Ids seconds = sample(kCpu, logits_for(rows_after(kDraft, first), 3), twice).tokens;
  Ids drafts;
  Ids contexts;
  for (std::size_t i = 0; i < previous.size(); ++i) {
    drafts.insert(drafts.end(), {first[i], seconds[2 * i + 1]});
    contexts.insert(contexts.end(), {previous[i], first[i], seconds[2 * i + 1]});
  }
  const std::vector<float> q = rows_after(kDraft, contexts);
  VerifyArgs verifying = drafts_of(drafts, 3, previous.size());
  verifying.draft_request_stride = 9;
  if (rule == kRejection) verifying.draft_values = q.data();
  verifying.draft_normalized = rule == kRejection && positions[0] == 1 ? 1 : 0;
  const Logits logits = logits_for(rows_after(kTarget, contexts), 3);
  return verify(route, logits, verify_spec_of(logits, rule), args, verifying);
}

void check_joint_distribution(Route route, sampling_rt_rule rule) {
  constexpr std::size_t kTrials = 1'000'000;
  CAPTURE(rule);
  const Verified step =
      speculate(route, rule, Ids(kTrials, 3), std::vector<std::int64_t>(kTrials, 0));
  Ids firsts;
  for (std::size_t i = 0; i < kTrials; ++i) firsts.push_back(step.tokens[3 * i]);
  const Verified next = speculate(route, rule, firsts, std::vector<std::int64_t>(kTrials, 1));

  std::array<std::array<double, 3>, 3> pairs{};
  double accepted = 0;
  for (std::size_t i = 0; i < kTrials; ++i) {
    const int second = step.accepted[i] > 0 ? step.tokens[3 * i + 1] : next.tokens[3 * i];
    ++pairs.at(static_cast<std::size_t>(firsts[i])).at(static_cast<std::size_t>(second));
    accepted += step.accepted[i] > 0 ? 1 : 0;
  }
  for (std::size_t a = 0; a < 3; ++a) {
    for (std::size_t b = 0; b < 3; ++b) {
      CAPTURE(a, b, pairs[a][b]);
      CHECK(fits(pairs[a][b], kTrials, double{kTarget[3][a]} * kTarget[a][b]));
    }
  }
  // The sum of min(p, q); the sum of p q; and the overlap of each token's interval of one uniform.
  CHECK(fits(accepted, kTrials,
             rule == kRejection    ? .1 + .4 + .1
             : rule == kTargetOnly ? .05 + .2 + .04
                                   : .1 + .1 + .1));
}

TEST_CASE("cpu: two verified tokens follow the target over a million trials, by every rule") {
  for (const sampling_rt_rule rule : kRules) check_joint_distribution(kCpu, rule);
}

TEST_CASE("gpu: two verified tokens follow the target over a million trials, by every rule",
          "[gpu]") {
  require_gpu();
  for (const sampling_rt_rule rule : kRules) check_joint_distribution(kGpu, rule);
}

ON_CPU_AND_GPU(tree_distribution,
               "the tokens of a tree follow the target, and its path is returned") {
  // The root has children 1 and 3, with a twin 4 of 1; node 2 is below 3.
  const Ids tokens{0, 2, 1, 0, 2};
  const Ids parents{-1, 0, 3, 0, 0};
  const Ids first_children{1, -1, -1, 2, -1};
  const Ids next_siblings{-1, 3, -1, 4, -1};
  const Logits logits = logits_for(rows_after(kTarget, {3, 2, 1, 0, 2}), 3);
  constexpr std::size_t kTrials = 4000;
  for (const sampling_rt_rule rule : {kTargetOnly, SAMPLING_RT_RULE_MATCH}) {
    VerifyArgs by_parents = drafts_of(tokens, 5);
    VerifyArgs by_links = by_parents;
    by_parents.parents = lists(parents.data(), 5, 0);
    by_links.first_children = lists(first_children.data(), 5, 0);
    by_links.next_siblings = lists(next_siblings.data(), 5, 0);
    const Verified verified = verify_shared(route, logits, rule, many(kTrials), by_parents, {});
    CHECK((verify_shared(route, logits, rule, many(kTrials), by_links, {}) == verified));
    std::map<Ids, double> paths;
    for (auto at = verified.path.begin(); at != verified.path.end(); at += 5) ++paths[{at, at + 5}];
    CHECK(paths.size() == 4);
    CHECK(fits(paths[{0, -1, -1, -1, -1}], kTrials, .5));
    CHECK(fits(paths[{0, 1, -1, -1, -1}], kTrials, .4));
    CHECK(fits(paths[{0, 3, 2, -1, -1}], kTrials, .1 * .3));
    for (std::size_t token = 0; token < 3; ++token)
      CHECK(fits(share_of_first(verified, static_cast<int>(token)), kTrials, kTarget[3][token]));
  }
}

ON_EVERY_ROUTE(impossible_draft,
               "a draft with no target probability is rejected, whatever the thresholds") {
  const Logits logits = logits_for({0, .5F, .5F, 1, 1, 1}, 3);
  const Ids drafts{0};
  const std::size_t trials = route.trials(200, 30);
  for (const sampling_rt_rule rule : kRules) {
    VerifyArgs args = drafts_of(drafts, 2);
    if (rule == kTargetOnly) args.threshold_single = args.threshold_acc = 0;
    const Verified verified =
        verify_shared(route, logits, rule, many(trials), args, {1e-30F, .5F, .5F});
    CHECK(verified.accepted == Ids(trials, 0));
    CHECK(share_of_first(verified, 1) + share_of_first(verified, 2) == static_cast<double>(trials));
  }
}

ON_EVERY_ROUTE(thresholds, "thresholds accept more, and the redraw is from the rest") {
  const Logits logits = logits_for({.2F, .6F, .2F, 1, 1, 1}, 3);
  const Ids drafts{0};
  VerifyArgs args = drafts_of(drafts, 2);
  args.threshold_acc = 0.5F;
  const std::size_t trials = route.trials(3000, 200);
  const Verified halved = verify_shared(route, logits, kTargetOnly, many(trials), args, {});
  CHECK(fits(share_of_first(halved, 0), trials, .4));
  CHECK(fits(share_of_first(halved, 1), trials, .6 * .75));
  args.threshold_single = 0.19F;
  CHECK(verify_shared(route, logits, kTargetOnly, many(50), args, {}).accepted == Ids(50, 1));
}

ON_EVERY_ROUTE(ended_chain, "-1 ends a chain, and a bad draft is rejected and flagged") {
  const std::vector<float> certain{0, 1, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1, 1, 0, 0, 1, 0, 0};
  const Logits logits = logits_for(certain, 3);
  const Ids drafts{1, 0, 1, -1, -1, 1, 3, 1, 2, 0, 1, -2, 1, 2, 0, 1, 0, 0, 1 << 30, 0};
  for (const sampling_rt_rule rule : kRules) {
    const Verified verified =
        verify_shared(route, logits, rule, many(4), drafts_of(drafts, 6, 4), std::vector(15, 1.0F));
    CHECK(verified.tokens ==
          Ids{1, 0, 1, 2, -1, -1, 1, 0, -1, -1, -1, -1, 1, 0, -1, -1, -1, -1, 1, 0, 1, -1, -1, -1});
    CHECK(verified.accepted == Ids{3, 1, 1, 2});
    CHECK(verified.status ==
          std::vector<std::uint32_t>{0, SAMPLING_RT_ROW_BAD_ID, SAMPLING_RT_ROW_BAD_ID, 0});
  }
}

ON_EVERY_ROUTE(equal_distributions,
               "rejection accepts every draft of a distribution equal to the target's") {
  const std::vector<float> rows = rows_after(kTarget, {3, 1, 2, 0});
  const Ids drafts{1, 2, 0};
  std::vector<float> unnormalized = rows;
  for (float& weight : unnormalized) weight *= 7;
  const std::size_t trials = route.trials(2000, 20);
  for (const std::vector<float>& q : {rows, unnormalized}) {
    CHECK(
        verify_shared(route, logits_for(rows, 3), kRejection, many(trials), drafts_of(drafts, 4), q)
            .accepted == Ids(trials, 3));
  }
}

ON_EVERY_ROUTE(foreign_draft,
               "a draft that its own distribution rules out is flagged, and judged by the target") {
  const Ids drafts{0};
  const std::size_t trials = route.trials(2000, 100);
  for (const std::vector<float>& q : {std::vector{0.F, .5F, .5F}, {0, 0, 0}}) {
    const Verified verified = verify_shared(route, logits_for(rows_after(kTarget, {3, 0}), 3),
                                            kRejection, many(trials), drafts_of(drafts, 2), q);
    CHECK(verified.status == std::vector<std::uint32_t>(trials, SAMPLING_RT_ROW_BAD_ID));
    CHECK(fits(share_of_first(verified, 0), trials, .1));
  }
}

ON_EVERY_ROUTE(looping_links, "links that loop or leave the tree end it, and are flagged") {
  const Logits logits = logits_for({0, 0, 1, 1, 0, 0, 0, 1, 0}, 3);
  const Ids tokens{0, 1, 2};
  const auto status_and_tokens = [&](const VerifyArgs& args) {
    const Verified verified = verify_shared(route, logits, kTargetOnly, many(1), args, {});
    CHECK(verified.status[0] == SAMPLING_RT_ROW_BAD_ID);
    return verified.tokens;
  };
  const Ids first_children{1, -1, -1};
  for (const Ids& next_siblings :
       {Ids{-1, 2, 1}, {-1, 2, 2}, {-1, 2, 0}, {-1, 2, 3}, {-1, 2, -5}}) {
    VerifyArgs args = drafts_of(tokens, 3);
    args.first_children = lists(first_children.data(), 3);
    args.next_siblings = lists(next_siblings.data(), 3);
    CHECK(status_and_tokens(args) == Ids{2, 1, -1});
  }
  for (const Ids& parents : {Ids{-1, 2, 1}, {-1, 0, 2}, {-1, 0, 64}}) {
    VerifyArgs args = drafts_of(tokens, 3);
    args.parents = lists(parents.data(), 3);
    CHECK(status_and_tokens(args) == Ids{2, -1, -1});
  }
}

ON_CPU_AND_GPU(mixed_batch, "a request is greedy only if its own temperature says so") {
  const Logits logits = logits_for(rows_after(kTarget, {3, 1}), 3);
  const Ids drafts{1};
  std::vector<float> temperatures(2000, 1);
  std::fill_n(temperatures.begin(), 1000, 0);
  SampleArgs target = many(2000);
  target.temperatures = per_row(temperatures.data());
  for (const sampling_rt_rule rule : kRules) {
    const Verified verified =
        verify_shared(route, logits, rule, target, drafts_of(drafts, 2), {0, 1, 0});
    CHECK(Ids(verified.accepted.begin(), verified.accepted.begin() + 1000) == Ids(1000, 1));
    CHECK(fits(share_of_first(verified, 1) - 1000, 1000, .5));
  }
}

}  // namespace
}  // namespace srt::test
