#include "tests/support/requests.hpp"

#include <algorithm>
#include <cmath>

namespace srt::test {
namespace {

constexpr std::size_t kMasks = 7;

/// All tokens, none, half, one in eight, and so on down to almost none.
std::int32_t mask_word(std::size_t kind, Random& random) {
  std::uint64_t word = kind == 1 ? 0 : ~0ULL;
  for (std::size_t i = 3; i < 2 * kind; ++i) word &= random.bits();
  return static_cast<std::int32_t>(word);
}

/// Of a random length and spread, with padding anywhere.
template <class Id>
void append_list(std::vector<Id>& ids, std::size_t width, std::size_t vocab, Random& random) {
  const std::size_t length = random.one_of<std::size_t>({0, 1, width / 3, width, width});
  const std::size_t spread =
      random.one_of<std::size_t>({vocab, vocab, vocab / 50 + 1, std::min<std::size_t>(vocab, 3)});
  const std::size_t first = random.below(vocab - spread + 1);
  for (std::size_t i = 0; i < width; ++i) {
    ids.push_back(
        i < length && random.below(50) != 0 ? static_cast<Id>(first + random.below(spread)) : -1);
  }
  if (width > 0 && random.below(12) == 0) {
    ids.back() = random.one_of<Id>({-2, static_cast<Id>(vocab), std::numeric_limits<Id>::max(),
                                    std::numeric_limits<Id>::min()});
  }
}

}  // namespace

VariedRequests::VariedRequests(std::size_t rows, std::size_t vocab, std::size_t longest,
                               Random& random, std::size_t masks_each)
    : words(divide_up<std::size_t>(vocab, 32)),
      history(longest),
      biased(std::min<std::size_t>(longest / 8 + 2, 2100)) {
  for (std::size_t i = 0; i < kMasks * words; ++i) masks.push_back(mask_word(i / words, random));
  for (std::size_t i = 0; i < rows * masks_each; ++i) {
    mask_indices.push_back(random.below(25) == 0 ? random.one_of({1, -2, int{kMasks}})
                                                 : random.one_of({-1, -1, 0, 2, 2, 3, 4, 5, 6}));
  }
  for (std::size_t row = 0; row < rows; ++row) {
    append_list(bias_ids, biased, vocab, random);
    const float special = random.one_of({-kInf, -kInf, -kInf, 40.0F, 40.0F, 1e8F, kInf, kNan});
    for (std::size_t i = 0; i < biased; ++i)
      bias_values.push_back(random.below(biased / 2 + 1) == 0 ? special : 5 * random.bell());
    append_list(prompts, history, vocab, random);
    append_list(outputs, history, vocab, random);
    repetitions.push_back(random.below(30) == 0 ? random.one_of({0.0F, kNan})
                                                : random.one_of({1.0F, 1.3F, 0.2F}));
    frequencies.push_back(random.one_of({0.0F, 0.3F, -0.7F}));
    presences.push_back(random.one_of({0.0, 1.1, -20.0}));
  }
}

void VariedRequests::fill(const sampling_rt::Spec& spec, SampleArgs& args) const {
  using sampling_rt::lists;
  if (spec.bitmask != 0) {
    args.bitmask = lists(masks.data(), static_cast<std::int32_t>(words));
    args.bitmask_indices = per_row(mask_indices.data());
    args.bitmask_rows = kMasks;
  }
  if (spec.logit_bias != 0) {
    args.bias_ids = lists(bias_ids.data(), static_cast<std::int32_t>(biased));
    args.bias_values = lists(bias_values.data(), static_cast<std::int32_t>(biased));
  }
  if (spec.penalties != 0) {
    args.prompt_tokens = lists(prompts.data(), static_cast<std::int32_t>(history));
    args.output_tokens = lists(outputs.data(), static_cast<std::int32_t>(history));
    args.repetition_penalties = per_row(repetitions.data());
    args.frequency_penalties = per_row(frequencies.data());
    args.presence_penalties = per_row(presences.data());
  }
}

bool VariedRequests::is_invalid(const sampling_rt::Spec& spec, std::size_t row) const {
  return (spec.bitmask != 0 && (mask_indices[row] < -1 || mask_indices[row] >= int{kMasks})) ||
         (spec.penalties != 0 && !(repetitions[row] > 0));
}

std::vector<float> VariedRequests::prepared(const sampling_rt::Spec& spec,
                                            std::vector<float> logits, std::size_t row) const {
  const auto for_each_id = [&](const auto& ids, std::size_t width, auto visit) {
    for (std::size_t i = row * width; i < (row + 1) * width; ++i) {
      if (static_cast<std::size_t>(ids[i]) < logits.size())
        visit(static_cast<std::size_t>(ids[i]), i);
    }
  };
  if (spec.logit_bias != 0)
    for_each_id(bias_ids, biased,
                [&](std::size_t id, std::size_t i) { logits[id] += bias_values[i]; });
  if (spec.penalties != 0 && repetitions[row] > 0) {
    std::vector<bool> seen(logits.size());
    std::vector<float> counts(logits.size());
    for_each_id(prompts, history, [&](std::size_t id, std::size_t) { seen[id] = true; });
    for_each_id(outputs, history, [&](std::size_t id, std::size_t) { ++counts[id]; });
    for (std::size_t id = 0; id < logits.size(); ++id) {
      float& x = logits[id];
      if (seen[id] || counts[id] > 0) x = x < 0 ? x * repetitions[row] : x / repetitions[row];
      if (counts[id] > 0)
        x = (x - counts[id] * frequencies[row]) - static_cast<float>(presences[row]);
    }
  }
  const auto mask = static_cast<std::size_t>(mask_indices[row]);
  for (std::size_t id = 0; spec.bitmask != 0 && mask < kMasks && id < logits.size(); ++id) {
    if ((masks[mask * words + id / 32] >> id % 32 & 1) == 0)
      logits[id] = spec.input == SAMPLING_RT_PROBS ? 0 : -kInf;
  }
  return logits;
}

Served serve(Route route, const Logits& logits, const sampling_rt::Spec& spec, SampleArgs args) {
  if (spec.logprobs == SAMPLING_RT_LOGPROBS_NONE)
    return {sample(route, logits, spec, args), {}, {}, {}, {}};
  const auto outputs = static_cast<std::size_t>(logits.rows * args.draws);
  const std::size_t tops = outputs * static_cast<std::size_t>(args.top_count);
  std::vector<float> logprobs(outputs, 7);
  std::vector<float> top_logprobs(tops, 7);
  Served served{{}, Bits(outputs), Ids(outputs, -7), Ids(tops, -7), Bits(tops)};
  args.logprob = logprobs.data();
  args.rank = served.ranks.data();
  args.top_ids = served.top_ids.data();
  args.top_logprobs = top_logprobs.data();
  served.drawn = sample(route, logits, spec, args);
  std::ranges::transform(logprobs, served.logprobs.begin(), bits_of);
  std::ranges::transform(top_logprobs, served.top_logprobs.begin(), bits_of);
  return served;
}

Filtered filter(Route route, const Logits& logits, sampling_rt::Spec spec, SampleArgs args,
                Dtype out) {
  spec.op = SAMPLING_RT_OP_FILTER;
  Filtered filtered{
      Logits::of(std::vector<float>(static_cast<std::size_t>(logits.rows * logits.vocab), 7),
                 logits.vocab, out),
      std::vector(static_cast<std::size_t>(logits.rows), ~0U)};
  args.logits = logits.data.data();
  args.batch = logits.rows;
  args.status = filtered.status.data();
  if (spec.xtc == 0) args.seeds = args.positions = {};
  args.blocks_per_row = route.blocks_per_row;
  sampling_rt::FilterArgs outputs;
  outputs.out = filtered.rows.data.data();
  outputs.out_dtype = tools::public_dtype(out);
  route.kernel(spec).filter_host(args, outputs);
  return filtered;
}

Logits varied_probabilities(std::size_t rows, std::size_t vocab, Dtype dtype, Random& random) {
  std::vector<float> values = varied_rows(rows, vocab, Dtype::f32, random).values();
  for (std::size_t row = 0; row < rows; ++row) {
    const float scale = random.one_of({1e-9F, 1e-9F, 1e-4F, 1e-36F, 1e24F});
    const bool as_it_is = random.below(4) == 0;
    for (float& value : std::span(values).subspan(row * vocab, vocab)) {
      if (!as_it_is) value = static_cast<float>(std::exp(double{value}) * scale);
    }
  }
  return Logits::of(values, static_cast<std::int64_t>(vocab), dtype);
}

}  // namespace srt::test
