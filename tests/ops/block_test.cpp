// Block verification of three drafts, against the arithmetic of two Markov chains.
#include <numeric>

#include "tests/support/markov.hpp"

namespace srt::test {
namespace {

constexpr std::size_t kBlockDrafts = 3;

std::size_t drawn_from(const Three& row, Random& random) {
  const float point = random.uniform();
  return point < row[0] ? 0 : point < row[0] + row[1] ? 1 : 2;
}

/// The mean number of accepted drafts from some node on, which the drafter reaches with a weight.
/// Block verification caps the product of the ratios at 1, and rejection caps each ratio.
double mean_accepted(bool by_block, std::size_t previous = 3, double weight = 1,
                     std::size_t drafts = kBlockDrafts) {
  double mean = 0;
  for (std::size_t token = 0; drafts > 0 && token < 3; ++token) {
    const double ratio = double{kTarget[previous][token]} / kDraft[previous][token];
    const double next = by_block ? std::min(weight * ratio, 1.0) : weight * std::min(ratio, 1.0);
    mean += kDraft[previous][token] * (next + mean_accepted(by_block, token, next, drafts - 1));
  }
  return mean;
}

void check_block_distribution(Route route) {
  constexpr std::size_t kTrials = 1'000'000;
  constexpr std::size_t kNodes = kBlockDrafts + 1;
  Random random(1);
  Ids drafts;
  Ids contexts;
  for (std::size_t at = 0; at < kTrials * kNodes; ++at) {
    const bool root = at % kNodes == 0;
    contexts.push_back(root ? 3
                            : static_cast<int>(drawn_from(
                                  kDraft[static_cast<std::size_t>(contexts.back())], random)));
    if (!root) drafts.push_back(contexts.back());
  }
  const std::vector<float> q = rows_after(kDraft, contexts);
  const Logits logits = logits_for(rows_after(kTarget, contexts), 3);
  VerifyArgs args = drafts_of(drafts, kNodes, kTrials);
  args.draft_values = q.data();
  args.draft_request_stride = 3 * kNodes;
  const Verified verified = verify(route, logits, verify_spec_of(logits, SAMPLING_RT_RULE_BLOCK),
                                   args_of({.seed = 5}), args);

  // Where a request ends early, the target goes on by itself.
  std::array<double, 81> counts{};
  for (std::size_t trial = 0; trial < kTrials; ++trial) {
    std::size_t text = 0;
    for (std::size_t depth = 0, token = 3; depth < kNodes; ++depth) {
      const int emitted = verified.tokens[trial * kNodes + depth];
      token = emitted >= 0 ? static_cast<std::size_t>(emitted) : drawn_from(kTarget[token], random);
      text = 3 * text + token;
    }
    ++counts.at(text);
  }
  for (std::size_t text = 0; text < counts.size(); ++text) {
    double probability = 1;
    for (std::size_t unit = 27, previous = 3; unit != 0; previous = text / unit % 3, unit /= 3)
      probability *= kTarget[previous][text / unit % 3];
    CAPTURE(text, counts[text]);
    CHECK(fits(counts[text], kTrials, probability));
  }
  // A count from 0 to 3 deviates by at most 1.5, so this is five deviations of the mean.
  const double mean =
      std::reduce(verified.accepted.begin(), verified.accepted.end(), 0.0) / kTrials;
  CHECK(std::abs(mean - mean_accepted(true)) < 0.0075);
  CHECK(mean > mean_accepted(false) + 0.1);
}

TEST_CASE("cpu: block verification follows the target over a million trials, and accepts more") {
  check_block_distribution(kCpu);
}

TEST_CASE("gpu: block verification follows the target over a million trials, and accepts more",
          "[gpu]") {
  require_gpu();
  check_block_distribution(kGpu);
}

ON_CPU_AND_GPU(next_step, "block verification reuses no random number in the next step") {
  // Every token is a fair coin, and the drafter mostly says 0.
  constexpr std::size_t kTrials = 50'000;
  const Logits logits = Logits::of(std::vector<float>(kTrials * 3 * 2), 2, Dtype::f32);
  std::vector<float> q;
  for (std::size_t i = 0; i < kTrials * 2; ++i) q.insert(q.end(), {0.9F, 0.1F});
  Random random(2);
  std::vector<std::int64_t> positions(kTrials);
  for (int step = 0; step < 3; ++step) {
    Ids drafts(kTrials * 2);
    for (int& token : drafts) token = random.uniform() < 0.9F ? 0 : 1;
    VerifyArgs args = drafts_of(drafts, 3, kTrials);
    args.draft_values = q.data();
    SampleArgs target = args_of({.seed = 5});
    target.positions = sampling_rt::per_row(positions.data());
    const Verified verified =
        verify(route, logits, verify_spec_of(logits, SAMPLING_RT_RULE_BLOCK), target, args);
    double ones = 0;
    for (std::size_t trial = 0; trial < kTrials; ++trial) {
      ones += verified.tokens[3 * trial];
      positions[trial] += verified.accepted[trial] + 1;
    }
    CAPTURE(step, ones);
    CHECK(fits(ones, kTrials, 0.5));
  }
}

ON_CPU_AND_GPU(longest_chain, "the longest chain and the deepest tree are accepted whole") {
  const std::vector<float> q = rows_after(kTarget, Ids(256, 3));
  const Logits logits = logits_for(q, 3);
  const Ids drafts(256, 1);
  SampleArgs target = args_of({});
  target.batch = 1;
  for (const sampling_rt_rule rule : {SAMPLING_RT_RULE_REJECTION, SAMPLING_RT_RULE_BLOCK}) {
    VerifyArgs args = drafts_of(drafts, 65);
    args.draft_tokens.width = 64;
    args.draft_values = q.data();
    CHECK(verify(route, logits, verify_spec_of(logits, rule), target, args).accepted == Ids{64});
    args.nodes = ++args.draft_tokens.width + 1;
    CHECK_REFUSES(verify(route, logits, verify_spec_of(logits, rule), target, args), "at most 64");
  }
  Ids parents(256);
  std::iota(parents.begin(), parents.end(), -1);
  VerifyArgs args = drafts_of(drafts, 256);
  args.parents = sampling_rt::lists(parents.data(), 256);
  target.temperature = 0;
  const Verified verified =
      verify(route, logits, verify_spec_of(logits, SAMPLING_RT_RULE_MATCH), target, args);
  CHECK(verified.tokens == drafts);
  CHECK(verified.path.back() == 255);
}

}  // namespace
}  // namespace srt::test
