#include "tools/bench/lists.hpp"

#include <algorithm>
#include <numeric>
#include <random>

#include "common/parallel.hpp"

namespace srt::bench {
namespace {

using Args = sampling_rt_sample_args;
using Random = std::mt19937_64;

/// Rows of `width` words, each made by fill(words, row, random). Very wide ones are fewer than
/// `rows`.
template <class Fill>
tools::Logits words(std::int64_t rows, std::int64_t width, std::uint64_t seed, Fill fill) {
  constexpr std::int64_t kMostWords = 1 << 25;
  rows = std::min(rows, std::max<std::int64_t>(kMostWords / width, 1));
  const auto size = static_cast<std::size_t>(width);
  std::vector<u32> values(static_cast<std::size_t>(rows) * size);
  parallel_for(static_cast<std::size_t>(rows), [&](std::size_t row) {
    Random random(seed << 32 | row);
    fill(std::span(values).subspan(row * size, size), row, random);
  });
  return words_of(values, width);
}

std::vector<u32> best_tokens(const tools::Logits& logits, std::size_t row) {
  const std::vector<float> values = logits.row_values(row);
  std::vector<u32> tokens(values.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  std::vector<u32> best(std::min<std::size_t>(values.size(), 100));
  std::partial_sort_copy(tokens.begin(), tokens.end(), best.begin(), best.end(),
                         [&](u32 a, u32 b) { return values[a] > values[b]; });
  return best;
}

void fill_ids(std::span<u32> ids, Ids kind, const tools::Logits& logits, std::size_t row,
              Random& random) {
  const auto vocab = static_cast<u32>(logits.vocab);
  const auto any_token = [&] { return static_cast<u32>(random() % vocab); };
  switch (kind) {
    case Ids::uniform:
      std::ranges::generate(ids, any_token);
      return;
    case Ids::favoured:
      std::ranges::generate(ids, [&, best = best_tokens(logits, row)] {
        return random() % 4 == 0 ? best[random() % best.size()] : any_token();
      });
      return;
    case Ids::zipf: {
      const u32 ranks = std::min(vocab, 40000U);
      std::discrete_distribution<u32> zipf(ranks, 1, ranks + 1,
                                           [](double middle) { return 1 / (middle - 0.5); });
      std::ranges::generate(ids, [&] { return zipf(random); });
      return;
    }
    case Ids::distinct: {
      std::vector<u32> tokens(vocab);
      std::iota(tokens.begin(), tokens.end(), 0);
      std::ranges::shuffle(tokens, random);
      for (std::size_t i = 0; i < ids.size(); ++i) ids[i] = tokens[i % vocab];
      return;
    }
    case Ids::same:
      std::ranges::fill(ids, any_token());
      return;
  }
}

tools::Logits ids_of(const List& list, const tools::Logits& logits, std::uint64_t seed) {
  return words(logits.rows, list.width(), seed,
               [&](std::span<u32> ids, std::size_t row, Random& random) {
                 fill_ids(ids, list.ids, logits, row, random);
               });
}

/// A history with an element for every `tokens_each` tokens: 32 for bits, or 1 for counts.
tools::Logits dense_history(const List& list, const tools::Logits& logits, std::uint64_t seed,
                            u32 tokens_each) {
  return words(logits.rows, divide_up<std::int64_t>(logits.vocab, tokens_each), seed,
               [&](std::span<u32> elements, std::size_t row, Random& random) {
                 std::vector<u32> ids(static_cast<std::size_t>(list.length));
                 fill_ids(ids, list.ids, logits, row, random);
                 for (const u32 id : ids) {
                   u32& element = elements[id / tokens_each];
                   element = tokens_each == 1 ? element + 1 : element | 1U << id % 32;
                 }
               });
}

}  // namespace

RequestLists::RequestLists(const Extras& extras, const tools::Logits& logits, std::int64_t rows)
    : extras_(extras) {
  const auto add = [&](const char* role, auto field, tools::Logits host,
                       sampling_rt_dtype dtype = SAMPLING_RT_I32) {
    inputs_.push_back({role, dtype, field, {std::move(host), rows}});
  };
  const auto add_column = [&](auto field, u32 word, sampling_rt_dtype dtype = SAMPLING_RT_I32) {
    columns_.push_back(
        {field, dtype, {words_of(std::vector(static_cast<std::size_t>(rows), word), 1), rows}});
  };
  const auto add_list = [&](const char* role, auto field, auto lengths, const List& list,
                            std::uint64_t seed) {
    if (list.width() == 0) return;
    add(role, field, ids_of(list, logits, seed));
    if (list.buffer != 0) add_column(lengths, static_cast<u32>(list.length));
  };

  if (extras.mask != Mask::none) {
    add("mask", &Args::bitmask,
        words(logits.rows, divide_up<std::int64_t>(logits.vocab, 32), 1,
              [](std::span<u32> bits, std::size_t, Random& random) {
                std::ranges::generate(bits, [&] { return static_cast<u32>(random()); });
              }));
  }
  if (extras.mask == Mask::unused) add_column(&Args::bitmask_indices, ~0U);
  add_list("bias_ids", &Args::bias_ids, &Args::bias_lengths, extras.bias, 2);
  if (extras.bias.width() != 0) {
    const auto fill = [](std::span<u32> values, std::size_t, Random& random) {
      std::uniform_real_distribution<float> uniform(-10, 10);
      std::ranges::generate(values, [&] { return bits_of(uniform(random)); });
    };
    add("bias_values", &Args::bias_values, words(logits.rows, extras.bias.width(), 3, fill),
        SAMPLING_RT_F32);
  }
  if (extras.dense) {
    add("prompt_bitmask", &Args::prompt_bitmask, dense_history(extras.prompt, logits, 4, 32));
    add("output_counts", &Args::output_counts, dense_history(extras.output, logits, 5, 1));
  } else {
    add_list("prompt", &Args::prompt_tokens, &Args::prompt_lengths, extras.prompt, 4);
    add_list("output", &Args::output_tokens, &Args::output_lengths, extras.output, 5);
  }
  if (extras.penalties_by_row) {
    add_column(&Args::repetition_penalties, bits_of(extras.repetition), SAMPLING_RT_F32);
    add_column(&Args::frequency_penalties, bits_of(extras.frequency), SAMPLING_RT_F32);
    add_column(&Args::presence_penalties, bits_of(extras.presence), SAMPLING_RT_F32);
  }
}

void RequestLists::fill(sampling_rt::SampleArgs& args, std::int64_t request, bool on_device) const {
  const auto place = [&](const DeviceRows& of) {
    return on_device ? of.on_device(request) : of.on_host(request);
  };
  for (const Input& input : inputs_) {
    args.*input.field = {place(input.rows), input.dtype,
                         static_cast<std::int32_t>(input.rows.host().vocab), SAMPLING_RT_DENSE};
  }
  for (const Column& column : columns_)
    args.*column.field = {place(column.rows), column.dtype, SAMPLING_RT_PER_ROW};
  if (extras_.mask == Mask::unused) args.bitmask_rows = 1;
  args.repetition_penalty = extras_.repetition;
  args.frequency_penalty = extras_.frequency;
  args.presence_penalty = extras_.presence;
}

}  // namespace srt::bench
