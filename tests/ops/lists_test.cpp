// Long lists, their lengths, and histories as a bitmask and counts.
#include <algorithm>

#include "tests/support/request_batch.hpp"

namespace srt::test {
namespace {

using sampling_rt::lists;

/// A batch's lists in their other forms.
struct OtherForms {
  explicit OtherForms(const RequestBatch& batch)
      : requests(batch.requests), vocab(static_cast<std::size_t>(batch.logits.vocab)) {
    Random random(1);
    const auto rows = static_cast<std::size_t>(batch.logits.rows);
    // Whatever follows a row's last id becomes stale ids, and ids out of range.
    const auto spoil = [&](auto& ids, std::size_t width, auto& lengths) {
      for (std::size_t row = 0; row < rows; ++row) {
        std::size_t length = width;
        while (length > 0 && ids[row * width + length - 1] == -1)
          ids[row * width + --length] = static_cast<int>(random.below(2 * vocab));
        lengths.push_back(static_cast<int>(length));
      }
    };
    prompt_bits.resize(rows * requests.words);
    counts.resize(rows * vocab);
    for (std::size_t i = 0; i < rows * requests.history; ++i) {
      const std::size_t row = i / requests.history;
      if (const auto id = static_cast<std::size_t>(requests.prompts[i]); id < vocab)
        prompt_bits[row * requests.words + id / 32] |= static_cast<int>(1U << id % 32);
      if (const auto id = static_cast<std::size_t>(requests.outputs[i]); id < vocab)
        ++counts[row * vocab + id];
    }
    spoil(requests.bias_ids, requests.biased, bias_lengths);
    spoil(requests.prompts, requests.history, prompt_lengths);
    spoil(requests.outputs, requests.history, output_lengths);
    for (std::size_t row = 0; row < rows; ++row) {
      const auto own = [&](const auto& ids) { return ids.data() + row * requests.history; };
      history.insert(history.end(), own(requests.prompts),
                     own(requests.prompts) + prompt_lengths[row]);
      history.insert(history.end(), own(requests.outputs),
                     own(requests.outputs) + requests.history);
      history.resize((row + 1) * 2 * requests.history, 1);
      history_lengths.push_back(static_cast<int>(prompt_lengths[row]) + output_lengths[row]);
    }
  }

  void with_lengths(const sampling_rt::Spec& spec, SampleArgs& args) const {
    requests.fill(spec, args);
    args.bias_lengths = per_row(bias_lengths.data());
    args.prompt_lengths = per_row(prompt_lengths.data());
    args.output_lengths = per_row(output_lengths.data());
  }

  void dense(SampleArgs& args) const {
    args.prompt_tokens = args.output_tokens = {};
    args.prompt_lengths = args.output_lengths = {};
    args.prompt_bitmask = lists(prompt_bits.data(), static_cast<std::int32_t>(requests.words));
    args.output_counts = lists(counts.data(), static_cast<std::int32_t>(vocab));
  }

  /// After `with_lengths`.
  void joined(SampleArgs& args) const {
    args.prompt_tokens = args.output_tokens = {};
    args.output_lengths = {};
    args.history_tokens = lists(history.data(), static_cast<std::int32_t>(2 * requests.history));
    args.history_lengths = per_row(history_lengths.data());
  }

  VariedRequests requests;
  std::size_t vocab;
  Ids bias_lengths;
  std::vector<std::int64_t> prompt_lengths;
  Ids output_lengths;
  std::vector<std::int64_t> history;
  Ids history_lengths;
  Ids prompt_bits;
  Ids counts;
};

/// Every logit of every row, as the bias and the penalties leave it.
std::vector<float> edited(Route route, const RequestBatch& batch, SampleArgs args) {
  sampling_rt::Spec spec = batch.spec;
  spec.output = SAMPLING_RT_LOGITS;
  args.temperatures = args.top_ks = args.top_ps = args.min_ps = {};
  return filter(route, batch.logits, spec, args).rows.values();
}

/// Plain rows with valid parameters, and `biased` biases on `spread` tokens. With a spread of 0
/// no token has two.
RequestBatch long_batch(Combination wanted, std::size_t biased, std::size_t spread) {
  RequestBatch batch(wanted, biased + spread);
  batch.logits = peaked_rows(wanted.rows, wanted.vocab, wanted.dtype, batch.random);
  VariedRequests& requests = batch.requests;
  std::ranges::fill(requests.mask_indices, -1);
  requests.biased = biased;
  requests.bias_ids.clear();
  requests.bias_values.clear();
  for (std::size_t i = 0; i < wanted.rows * biased; ++i) {
    const bool has_bias = i / biased % 2 == 0;
    const std::size_t id = spread == 0 ? i * 7919 % wanted.vocab
                                       : batch.random.below(spread) * (wanted.vocab / spread);
    requests.bias_ids.push_back(has_bias ? static_cast<int>(id) : -1);
    requests.bias_values.push_back(batch.random.bell() *
                                   batch.random.one_of({1e-3F, 1.0F, 100.0F}));
  }
  for (std::size_t row = 0; row < wanted.rows; ++row) {
    requests.repetitions[row] = row % 4 < 2 ? 1.3F : 1;
    requests.frequencies[row] = row % 3 == 0 ? 0.25F : 0;
    requests.presences[row] = row % 5 == 4 || row == 7 ? 0 : 1.5;
    for (std::size_t i = 0; row % 3 != 2 && i < wanted.history; ++i) {
      const auto id = [&] { return batch.random.below(i % 4 == 0 ? 10 : wanted.vocab); };
      requests.prompts[row * wanted.history + i] = i % 8 < 2 ? static_cast<int>(id()) : -1;
      requests.outputs[row * wanted.history + i] = static_cast<int>(id());
    }
  }
  return batch;
}

/// The oracle edits each logit step by step. The bias must be added in order to match it.
void check_every_form(const std::vector<Route>& routes, RequestBatch batch) {
  batch.requests.fill(batch.spec, batch.args);
  const auto vocab = static_cast<std::size_t>(batch.logits.vocab);
  const std::vector<float> values = batch.logits.values();
  std::vector<float> expected;
  for (std::size_t row = 0; row < values.size() / vocab; ++row) {
    const auto own = std::span(values).subspan(row * vocab, vocab);
    std::ranges::copy(batch.requests.prepared(batch.spec, {own.begin(), own.end()}, row),
                      std::back_inserter(expected));
  }
  const OtherForms other(batch);
  SampleArgs with_lengths = batch.args;
  other.with_lengths(batch.spec, with_lengths);
  SampleArgs dense = with_lengths;
  other.dense(dense);
  const std::vector<std::int64_t> ids(batch.requests.bias_ids.begin(),
                                      batch.requests.bias_ids.end());
  const std::vector<double> biases(batch.requests.bias_values.begin(),
                                   batch.requests.bias_values.end());
  with_lengths.bias_values = lists(biases.data(), with_lengths.bias_values.width);
  dense.bias_ids = lists(ids.data(), dense.bias_ids.width);
  const Ids tokens = batch.served(kCpu, 0).drawn.tokens;
  for (const Route route : routes) {
    for (const SampleArgs* args : {&batch.args, &with_lengths, &dense}) {
      CAPTURE(route.blocks_per_row, args == &with_lengths, args == &dense);
      CHECK((edited(route, batch, *args) == expected));
      CHECK(sample(route, batch.logits, batch.with_logprobs, *args).tokens == tokens);
    }
  }
}

void check_long_lists(const std::vector<Route>& routes, const Combination& wanted,
                      std::size_t biased, std::size_t spread) {
  CAPTURE(wanted.vocab, wanted.history, biased, spread);
  check_every_form(routes, long_batch(wanted, biased, spread));
}

constexpr auto kRaw = SAMPLING_RT_LOGPROBS_RAW;

// The kernel lays its table out by which of these six a row has. A row's number has a bit for each.
ON_EVERY_ROUTE(each_mix, "each mix of empty lists and unused penalties edits every logit rightly") {
  constexpr std::size_t kRows = 64;
  constexpr std::size_t kIds = 40;
  RequestBatch batch = long_batch({Dtype::bf16, 32000, kAll, kRaw, kIds, kRows, "vllm"}, kIds, 1);
  VariedRequests& requests = batch.requests;
  for (std::size_t row = 0; row < kRows; ++row) {
    const auto has = [&](int bit) { return (row >> bit & 1) != 0; };
    const auto id = [&](int bit) {
      return has(bit) ? 500 * static_cast<int>(batch.random.below(64)) : -1;
    };
    for (std::size_t i = row * kIds; i < (row + 1) * kIds; ++i) {
      requests.bias_ids[i] = id(0);
      requests.prompts[i] = id(1);
      requests.outputs[i] = id(2);
    }
    requests.repetitions[row] = has(3) ? 1.3F : 1;
    requests.frequencies[row] = has(4) ? 0.25F : 0;
    requests.presences[row] = has(5) ? 1.5F : 0;
  }
  check_every_form({route}, std::move(batch));
}

void check_many_long_lists(const std::vector<Route>& routes) {
  check_long_lists(routes, {Dtype::bf16, 262208, kAll, kRaw, 1 << 20, 4}, 300, 100);
  check_long_lists(routes, {Dtype::bf16, 262208, kAll, kRaw, 20000, 8}, 20000, 262208);
  check_long_lists(routes, {Dtype::bf16, 1 << 20, kAll, SAMPLING_RT_LOGPROBS_PROCESSED, 70000, 4},
                   60000, 1 << 20);
  check_long_lists(routes, {Dtype::bf16, 262208, kAll, kRaw, 40000, 8}, 60000, 0);
  for (const std::size_t spread : {0U, 1U, 40U, 3000U, 32000U})
    check_long_lists(routes, {Dtype::bf16, 32000, kAll, kRaw, 500, 8, "vllm"}, 20000, spread);
}

TEST_CASE("cpu: long lists edit every logit rightly, in each of their forms") {
  check_many_long_lists({kCpu});
}

TEST_CASE("gpu: long lists edit every logit rightly, in each of their forms", "[gpu]") {
  check_many_long_lists(gpu_routes());
}

// The first history has more distinct tokens than the largest table holds.
TEST_CASE("emulated: long lists edit every logit rightly, in each of their forms", "[emulated]") {
  const std::vector<Route> routes = emulated_routes({16});
  check_long_lists(routes, {Dtype::bf16, 70001, kAll, kRaw, 90000, 8}, 300, 100);
  check_long_lists(routes, {Dtype::bf16, 70001, kAll, kRaw, 500, 4}, 20000, 70001);
  check_long_lists(routes, {Dtype::bf16, 70001, kAll, kRaw, 500, 1}, 5000, 3);
  check_long_lists(routes, {Dtype::bf16, 70001, kAll, kRaw, 20000, 2}, 40000, 0);
}

// Its shared memory does not hold three bitmaps of this vocabulary.
TEST_CASE("emulated: a GPU with less shared memory edits every logit rightly", "[emulated]") {
  ::setenv("EMULATED_GPUS", "89", 1);
  const std::vector<Route> routes = emulated_routes({});
  for (const std::size_t spread : {0U, 100U})
    check_long_lists(routes, {Dtype::bf16, 151936, kAll, kRaw, 9000, 4}, 300, spread);
}

TEST_CASE("gpu: long lists, for memcheck", "[gpu][memcheck]") {
  const std::vector<Route> routes = gpu_routes();
  check_long_lists({routes.front(), routes.back()}, {Dtype::bf16, 262208, kAll, kRaw, 60000, 2},
                   9000, 5000);
}

// The lists are divided among a cluster. racecheck would take the look that a longer list has at
// the bitmap, before its atomic, for a race.
TEST_CASE("gpu: divided lists, for the sanitizer", "[gpu][sanitize]") {
  const std::vector<Route> routes = gpu_routes();
  check_long_lists({routes[routes.size() / 3]}, {Dtype::bf16, 9001, kAll, kRaw, 8100, 1}, 300, 40);
  check_long_lists({routes[routes.size() / 3]}, {Dtype::bf16, 9001, kAll, kRaw, 300, 1}, 300, 0);
}

ON_EVERY_ROUTE(other_forms, "every form of a request's lists gives one token") {
  Combination wanted = combinations()[0];
  wanted.rows = route.trials(600, 30);
  const RequestBatch batch(wanted, 5);
  const Drawn expected = batch.served(kCpu, 0).drawn;
  const OtherForms other(batch);
  SampleArgs args = batch.args;
  other.with_lengths(batch.spec, args);
  SampleArgs dense = args;
  other.dense(dense);
  SampleArgs joined = args;
  other.joined(joined);
  for (const SampleArgs* form : {&args, &dense, &joined}) {
    CAPTURE(form == &dense, form == &joined);
    const Drawn drawn = sample(route, batch.logits, batch.with_logprobs, *form);
    CHECK(drawn.tokens == expected.tokens);
    // Stale ids raise no flag. A history that is not read raises none either.
    for (std::size_t row = 0; row < wanted.rows; ++row) {
      CHECK((drawn.status[row] | (expected.status[row] & SAMPLING_RT_ROW_BAD_ID)) ==
            expected.status[row]);
    }
  }
}

ON_EVERY_ROUTE(bad_lengths, "a length or a count that cannot be is flagged, and left out") {
  const Logits logits = rising_rows(4, 9001, 3);
  const sampling_rt::Spec spec = RequestBatch(combinations()[0], 0).with_logprobs;
  SampleArgs args = args_of({.temperature = 0});
  args.frequency_penalty = 10;

  const Ids output{2, 1};
  const std::vector<std::int64_t> lengths{1, 3, -1, (1LL << 32) + 2};
  args.output_tokens = lists(output.data(), 2, 0);
  args.output_lengths = per_row(lengths.data());
  constexpr std::uint32_t kBad = SAMPLING_RT_ROW_BAD_PARAMETER;
  CHECK(sample(route, logits, spec, args) == Drawn{{1, 2, 2, 2}, {0, kBad, kBad, kBad}});

  std::vector<std::int64_t> counts(std::size_t{4} * 9001);
  for (std::size_t row = 0; const std::int64_t count : {2000000LL, 2000001LL, -1LL, 1LL << 32})
    counts[row++ * 9001 + 2] = count;
  args.output_counts = lists(counts.data(), 9001);
  CHECK_REFUSES(sample(route, logits, spec, args), "output_tokens is set");
  args.output_tokens = {};
  CHECK_REFUSES(sample(route, logits, spec, args), "output_lengths is set");
  args.output_lengths = {};
  constexpr std::uint32_t kBadId = SAMPLING_RT_ROW_BAD_ID;
  CHECK(sample(route, logits, spec, args) == Drawn{{1, 2, 2, 2}, {0, kBadId, kBadId, kBadId}});
  args.output_counts.width = 500;
  CHECK_REFUSES(sample(route, logits, spec, args), "output_counts is 500 wide");
}

ON_EVERY_ROUTE(one_buffer,
               "one buffer is split into a prompt and an output by the prompt's length") {
  const Logits logits = rising_rows(6, 9001, 3);
  const sampling_rt::Spec spec = RequestBatch(combinations()[0], 0).with_logprobs;
  SampleArgs args = args_of({.temperature = 0});
  args.presence_penalty = 10;
  const Ids history{2, 1};
  args.history_tokens = lists(history.data(), 2, 0);
  CHECK_REFUSES(sample(route, logits, spec, args), "prompt_lengths is absent");

  const Ids starts{0, 0, 1, 2, -1, 3};
  args.prompt_lengths = per_row(starts.data());
  constexpr std::uint32_t kBad = SAMPLING_RT_ROW_BAD_PARAMETER;
  CHECK(sample(route, logits, spec, args) == Drawn{{0, 0, 2, 2, 2, 2}, {0, 0, 0, 0, kBad, kBad}});
  const Ids ends{2, 1, 2, 1, 2, 2};
  args.history_lengths = per_row(ends.data());
  CHECK(sample(route, logits, spec, args) ==
        Drawn{{0, 1, 2, 2, 2, 2}, {0, 0, 0, kBad, kBad, kBad}});

  args.output_tokens = args.history_tokens;
  CHECK_REFUSES(sample(route, logits, spec, args), "output_tokens is set");
  args.history_tokens = {};
  CHECK_REFUSES(sample(route, logits, spec, args), "history_lengths is set");
}

}  // namespace
}  // namespace srt::test
