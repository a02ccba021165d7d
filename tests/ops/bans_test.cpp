// Allowed tokens, banned tokens and bad words, against the masks that they come to.
#include "tests/support/drafted.hpp"
#include "tests/support/reported.hpp"

namespace srt::test {
namespace {

/// Appends the words of a row's mask, at a position and after a text.
void append_mask(Ids& masks, const VariedBans& bans, std::size_t row, std::int64_t position,
                 const Ids& text) {
  const auto listed =
      std::span(bans.allowed)
          .subspan(row * bans.allowed_width, static_cast<std::size_t>(bans.allowed_lengths[row]));
  std::vector<bool> allowed(bans.vocab, std::ranges::count(listed, -1) == std::ssize(listed));
  const auto set = [&](std::int64_t id, bool value) {
    if (id >= 0 && id < std::ssize(allowed)) allowed[static_cast<std::size_t>(id)] = value;
  };
  for (const int id : listed) set(id, true);
  for (int i = 0; i < bans.banned_lengths[row] && position < bans.untils[row]; ++i)
    set(bans.banned[row * bans.kBanned + static_cast<std::size_t>(i)], false);
  const int* tokens = &bans.words[row * bans.kWordTokens];
  const int* offsets = &bans.offsets[row * (bans.kWords + 1)];
  for (int i = 0; i < bans.word_counts[row]; ++i) {
    Ids word(tokens + offsets[i], tokens + offsets[i + 1]);
    std::erase(word, -1);
    if (word.empty() || word.size() > text.size() + 1) continue;
    if (std::equal(word.begin(), word.end() - 1, text.end() - (std::ssize(word) - 1)))
      set(word.back(), false);
  }
  for (std::size_t token = 0; token < bans.vocab; ++token) {
    if (token % 32 == 0) masks.push_back(0);
    if (allowed[token]) masks.back() |= static_cast<int>(1U << token % 32);
  }
}

/// The same request with these masks in place of its bans.
SampleArgs with_masks(SampleArgs args, const Ids& masks, std::size_t words) {
  args.allowed_tokens = args.banned_tokens = args.bad_words = args.bad_word_offsets = {};
  args.allowed_lengths = args.banned_lengths = args.banned_untils = args.bad_word_counts = {};
  args.bitmask = sampling_rt::lists(masks.data(), static_cast<std::int32_t>(words));
  return args;
}

void drop_masks(SampleArgs& args) {
  args.bitmask = {};
  args.bitmask_indices = {};
  args.bitmask_rows = 0;
}

ON_EVERY_ROUTE(bans_as_masks, "bans give what the mask that they come to gives") {
  Combination wanted = reporting_combinations()[0];
  wanted.rows = route.trials(300, 30);
  ReportingBatch batch(wanted, 2);
  drop_masks(batch.args);
  Ids masks;
  for (std::size_t row = 0; row < wanted.rows; ++row) {
    append_mask(masks, batch.bans, row, batch.parameters.positions[row],
                VariedBans::output_of(batch.requests, row));
  }
  const auto [drawn, reported] = batch.sampled(route, {5, 5});
  batch.args = with_masks(batch.args, masks, batch.requests.words);
  batch.spec.bans = 0;
  const auto [expected_drawn, expected] = batch.sampled(kCpu, {5, 5});
  CHECK(drawn.tokens == expected_drawn.tokens);
  CHECK(reported.difference(expected).empty());
}

ON_CPU_AND_GPU(bans_at_nodes, "bans are right at every node of a chain or a tree") {
  // With six tokens, words often span the output and the drafts.
  for (const bool tree : {false, true}) {
    const Speculation wanted{SAMPLING_RT_RULE_MATCH, Dtype::f32, 6, 7, 600, 3, tree};
    Drafted drafted(wanted, 5);
    drop_masks(drafted.target);
    VariedBans bans(drafted.requests, wanted.requests, wanted.vocab, drafted.random);
    for (int& length : bans.banned_lengths) length %= 3;
    for (std::int64_t& position : drafted.parameters.positions) position &= 1;
    Ids masks;
    for (std::size_t row = 0; row < drafted.rows; ++row) {
      const std::size_t request = row / wanted.nodes;
      Ids path;
      for (std::size_t at = row; drafted.parents[at] != -1;
           at = request * wanted.nodes + static_cast<std::size_t>(drafted.parents[at]))
        path.insert(path.begin(), drafted.tokens[tree ? at : at - request - 1]);
      Ids text = VariedBans::output_of(drafted.requests, request);
      text.insert(text.end(), path.begin(), path.end());
      append_mask(masks, bans, request, drafted.parameters.positions[request] + std::ssize(path),
                  text);
    }
    const Verified free = drafted.verified(kCpu);
    const Verified expected = verify(kCpu, drafted.logits, drafted.spec,
                                     with_masks(drafted.target, masks, 1), drafted.args);
    drafted.spec.bans = 1;
    bans.fill(drafted.spec, drafted.target);
    CHECK((drafted.verified(route).tokens == expected.tokens));
    CHECK((expected.tokens != free.tokens));
    CHECK(std::ranges::max(expected.accepted) >= 2);
  }
}

ON_EVERY_ROUTE(bad_bans, "a ban that is invalid is flagged") {
  const Logits logits = Logits::of(rising_rows(6, 9001, 4).values(), 9001, Dtype::bf16);
  const sampling_rt::Spec spec = ReportingBatch(reporting_combinations()[0], 0).spec;
  const Ids allowed{-1, -1, 9001, -1, 1, 9001, 0, 1, 0, 1, -1, -1};
  const Ids lengths{2, 2, 2, 3, 0, 0};
  const Ids words{3};
  const Ids offsets{0, 0, 0, 0, 0, 0, 0, 0, 0, 2, 0, 1};
  SampleArgs args = args_of({.temperature = 0});
  args.allowed_tokens = sampling_rt::lists(allowed.data(), 2);
  args.allowed_lengths = per_row(lengths.data());
  args.bad_words = sampling_rt::lists(words.data(), 1, 0);
  args.bad_word_offsets = sampling_rt::lists(offsets.data(), 2);
  constexpr std::uint32_t kId = SAMPLING_RT_ROW_BAD_ID;
  const Drawn drawn = sample(route, logits, spec, args);
  CHECK(drawn.tokens == Ids{3, 0, 1, 3, 3, 2});
  CHECK(drawn.status == std::vector<std::uint32_t>{0, kId | SAMPLING_RT_ROW_EMPTY, kId,
                                                   SAMPLING_RT_ROW_BAD_PARAMETER, kId, 0});
  CHECK_REFUSES(sample(kCpu, logits, spec_of(logits), args), "the spec's bans is off");
  const Ids counts(9001);
  args.output_counts = sampling_rt::lists(counts.data(), 9001, 0);
  CHECK_REFUSES(sample(kCpu, logits, spec, args), "need their order");
}

}  // namespace
}  // namespace srt::test
