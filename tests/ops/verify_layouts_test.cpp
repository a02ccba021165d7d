// `verify` on packed rows and on drafts of other forms, and what it reports for each token.
#include "tests/support/drafted.hpp"
#include "tests/support/reported.hpp"

namespace srt::test {
namespace {

/// Requests of a Drafted batch, each cut short after some of its nodes, with their rows packed.
struct PackedRows {
  /// It leaves the other nodes out of `drafted` too.
  PackedRows(Drafted& drafted, const Speculation& wanted) : logits(drafted.logits) {
    logits.data.clear();
    const std::size_t each = drafted.tokens.size() / wanted.requests;
    for (std::size_t request = 0; request < wanted.requests; ++request) {
      const std::size_t count = 1 + drafted.random.below(wanted.nodes);
      for (std::size_t node = 0; node < wanted.nodes; ++node) {
        const std::size_t row = request * wanted.nodes + node;
        int unread = 1 << 30;
        int& token =
            node == 0 ? unread : drafted.tokens[(request + 1) * each + node - wanted.nodes];
        if (node >= count) token = -1;
        if (node >= count) continue;
        const char* first = drafted.logits.row(static_cast<std::int64_t>(row));
        logits.data.insert(logits.data.end(), first,
                           first + drafted.logits.data.size() / drafted.rows);
        with_roots.push_back(token);
        if (node != 0) without_roots.push_back(token);
        mask_indices.push_back(drafted.requests.mask_indices[row]);
        auto position = static_cast<std::uint64_t>(drafted.parameters.positions[request]);
        for (std::size_t at = row; drafted.parents[at] != -1; ++position)
          at = row - node + static_cast<std::size_t>(drafted.parents[at]);
        positions.push_back(position);
      }
      offsets.push_back(std::ssize(with_roots));
    }
  }

  Logits logits;
  std::vector<std::int64_t> offsets{0};
  Ids with_roots;
  Ids without_roots;
  Ids mask_indices;
  std::vector<std::uint64_t> positions;
};

ON_EVERY_ROUTE(packed_rows, "packed rows verify as padded ones do") {
  for (const std::size_t which : {0U, 1U, 7U}) {
    CAPTURE(which);
    Speculation wanted = speculations()[which];
    wanted.requests = route.trials(wanted.requests, 5);
    Drafted drafted(wanted, 6);
    const PackedRows packed(drafted, wanted);
    const Verified expected = drafted.verified(kCpu);
    SampleArgs target = drafted.target;
    target.batch = static_cast<std::int64_t>(wanted.requests);
    target.logits_rows = packed.offsets.back();
    target.bitmask_indices = per_row(packed.mask_indices.data());
    VerifyArgs args = drafted.args;
    args.row_offsets = per_row(packed.offsets.data());
    CHECK((verify(route, packed.logits, drafted.spec, target, args) == expected));

    args.packed_drafts = args.packed_positions = 1;
    target.positions = per_row(packed.positions.data());
    for (const Ids& tokens : {packed.with_roots, packed.without_roots}) {
      args.draft_tokens =
          sampling_rt::lists(tokens.data(), static_cast<std::int32_t>(tokens.size()));
      CHECK((verify(route, packed.logits, drafted.spec, target, args) == expected));
    }
  }
}

ON_CPU_AND_GPU(bad_offsets, "a request whose rows are not there is flagged, and reads none") {
  const Logits logits = rising_rows(5, 4, 4);
  const Ids offsets{0, 2, 2, 5, 6, -1, 4, 5};
  const Ids drafts(5, 3);
  SampleArgs target = args_of({.temperature = 0});
  target.batch = 7;
  target.logits_rows = 5;
  VerifyArgs args = drafts_of(drafts, 2);
  args.row_offsets = per_row(offsets.data());
  args.packed_drafts = 1;
  const sampling_rt::Spec spec = verify_spec_of(logits, SAMPLING_RT_RULE_MATCH);
  const Verified verified = verify(route, logits, spec, target, args);
  CHECK(verified.tokens == Ids{3, 3, 0, -1, 0, -1, 0, -1, 0, -1, 0, -1, 3, -1});
  constexpr std::uint32_t kBad = SAMPLING_RT_ROW_EMPTY | SAMPLING_RT_ROW_BAD_PARAMETER;
  CHECK(verified.status ==
        std::vector<std::uint32_t>{0, SAMPLING_RT_ROW_EMPTY, kBad, kBad, kBad, kBad, 0});
  args.draft_tokens.width = 4;
  CHECK_REFUSES(verify(route, logits, spec, target, args), "an id for each row (5)");
}

/// The first `width` columns, and then `rest` up to the vocabulary unless that is NaN.
std::vector<float> first_columns(const Logits& rows, std::int64_t width, float rest = kNan) {
  const std::vector<float> all = rows.values();
  std::vector<float> values;
  for (auto row = all.begin(); row != all.end(); row += rows.vocab) {
    values.insert(values.end(), row, row + width);
    if (!std::isnan(rest))
      values.insert(values.end(), static_cast<std::size_t>(rows.vocab - width), rest);
  }
  return values;
}

void check_other_draft(Route route, Speculation wanted, Dtype dtype, std::int64_t width) {
  CAPTURE(wanted.draft_logits, width);
  wanted.requests = route.trials(wanted.requests, 8);
  Drafted drafted(wanted, 9);
  const std::int64_t vocab = drafted.logits.vocab;
  const Logits& source = wanted.draft_logits ? drafted.logits : drafted.probs;
  const Logits other = Logits::of(first_columns(source, width), width, dtype);

  // The oracle has both rows in f32, and as wide as each other.
  const Logits rounded = Logits::of(source.values(), vocab, dtype);
  const Logits padded =
      Logits::of(first_columns(rounded, width, wanted.draft_logits ? -kInf : 0), vocab, Dtype::f32);
  sampling_rt::Spec spec = drafted.spec;
  spec.dtype = spec.draft_dtype = SAMPLING_RT_F32;
  drafted.args.draft_values = padded.data.data();
  const Verified expected = verify(kCpu, Logits::of(drafted.logits.values(), vocab, Dtype::f32),
                                   spec, drafted.target, drafted.args);
  CHECK(std::ranges::max(expected.accepted) > 0);

  drafted.spec.draft_dtype = tools::public_dtype(dtype);
  drafted.spec.draft_vocab = width;
  drafted.args.draft_values = other.data.data();
  drafted.args.draft_request_stride = drafted.args.nodes * width;
  CHECK((drafted.verified(route) == expected));
}

ON_EVERY_ROUTE(other_drafts,
               "drafts of another dtype or width verify as their padded f32 rows do") {
  check_other_draft(route, {SAMPLING_RT_RULE_REJECTION, Dtype::bf16, 9000, 3, 60, 0, false, true},
                    Dtype::f32, 7001);
  if (route.emulated) return;
  check_other_draft(route, {SAMPLING_RT_RULE_REJECTION, Dtype::f32, 9001, 3, 60, 20, false, true},
                    Dtype::f16, 9001);
  check_other_draft(route, {SAMPLING_RT_RULE_BLOCK, Dtype::f16, 9001, 4, 60, 0, false, true},
                    Dtype::f16, 4096);
  check_other_draft(route, {SAMPLING_RT_RULE_REJECTION, Dtype::bf16, 9001, 3, 60, 0}, Dtype::bf16,
                    8003);
}

/// Scores each place of the tokens on the row that it follows, with the tokens before it as output.
Reported scored_by_depth(const Drafted& drafted, const Speculation& wanted,
                         const Verified& verified, Widths widths) {
  sampling_rt::Spec spec = spec_of(drafted.logits);
  spec.op = SAMPLING_RT_OP_SCORE;
  spec.bitmask = spec.logit_bias = spec.penalties = drafted.spec.penalties;
  spec.logprobs = drafted.spec.logprobs;
  spec.entropy = spec.kept = 1;
  SampleArgs all;
  Reported reported(spec, widths, drafted.rows, all);
  for (std::size_t at = 0; at < drafted.rows; ++at) {
    const auto request = static_cast<std::int64_t>(at / wanted.nodes);
    const std::size_t root = at - at % wanted.nodes;
    const std::size_t row = root + static_cast<std::size_t>(std::max(verified.path[at], 0));
    SampleArgs args = drafted.target;
    args.seeds = args.positions = {};
    args.batch = 1;
    args.logits = drafted.logits.row(static_cast<std::int64_t>(row));
    args.slots = per_row(&request);
    args.slot_count = static_cast<std::int64_t>(wanted.requests);
    const auto history = std::span(drafted.requests.outputs)
                             .subspan(at / wanted.nodes * wanted.history, wanted.history);
    std::vector<std::int64_t> output(history.begin(), history.end());
    output.insert(output.end(), &verified.tokens[root], &verified.tokens[at]);
    if (spec.penalties != 0) {
      args.bitmask_indices = per_row(&drafted.requests.mask_indices[row]);
      args.output_tokens =
          sampling_rt::lists(output.data(), static_cast<std::int32_t>(output.size()), 0);
    }
    Reported own(spec, widths, 1, args);
    sampling_rt::ScoreArgs score;
    score.tokens = sampling_rt::lists(&verified.tokens[at], 1);
    runtime().kernel(spec, SAMPLING_RT_DEVICE_CPU).score(args, score);
    const auto put = [&](auto Reported::* output_of, auto unused) {
      if (verified.tokens[at] == -1) std::ranges::fill(own.*output_of, unused);
      std::ranges::copy(own.*output_of, &(reported.*output_of)[at * (own.*output_of).size()]);
    };
    put(&Reported::logprobs, 0U);
    put(&Reported::ranks, -1);
    put(&Reported::top_ids, -1);
    put(&Reported::top_logprobs, bits_of(-kInf));
    put(&Reported::entropies, 0U);
    put(&Reported::kept_counts, 0);
    put(&Reported::kept_ids, -1);
    put(&Reported::kept_masks, 0U);
  }
  return reported;
}

void check_reports(Route route, Speculation wanted, sampling_rt_logprobs mode,
                   std::size_t requests) {
  CAPTURE(wanted.rule, mode);
  wanted.requests = requests;
  Drafted drafted(wanted, 12);
  const Verified expected = drafted.verified(kCpu);
  drafted.spec.logprobs = mode;
  drafted.spec.entropy = drafted.spec.kept = 1;
  const Widths widths{mode == SAMPLING_RT_LOGPROBS_RAW ? 40 : 4, 9};
  SampleArgs target = drafted.target;
  const Reported reported(drafted.spec, widths, drafted.rows, target);
  CHECK((verify(route, drafted.logits, drafted.spec, target, drafted.args) == expected));
  CHECK(reported.difference(scored_by_depth(drafted, wanted, expected, widths)).empty());
}

ON_EVERY_ROUTE(verified_reports, "verify reports for each token what score does") {
  check_reports(route, speculations()[7], SAMPLING_RT_LOGPROBS_PROCESSED, route.trials(40, 5));
  if (route.emulated) return;
  check_reports(route, speculations()[1], SAMPLING_RT_LOGPROBS_SCALED, 20);
  check_reports(route, speculations()[2], SAMPLING_RT_LOGPROBS_RAW, 20);
}

TEST_CASE("gpu: a few reports of block verification, for the sanitizer", "[gpu][sanitize]") {
  const std::vector<Route> routes = gpu_routes();
  check_reports(routes[routes.size() / 3], speculations()[7], SAMPLING_RT_LOGPROBS_PROCESSED, 2);
}

}  // namespace
}  // namespace srt::test
