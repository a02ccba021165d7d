// Seeded allowed tokens, banned tokens and bad words.
#pragma once

#include <algorithm>
#include <utility>

#include "tests/support/requests.hpp"

namespace srt::test {

struct VariedBans {
  static constexpr std::size_t kBanned = 40;
  static constexpr std::size_t kWords = 6;
  static constexpr std::size_t kWordTokens = 30;

  /// Many of a row's words start with the end of its output, which `requests` has. Every list is
  /// stale past its length.
  VariedBans(const VariedRequests& requests, std::size_t rows, std::size_t tokens, Random& random)
      : vocab(tokens), allowed_width(std::min<std::size_t>(vocab, 5000)) {
    const auto any_token = [&] { return random.below(20) == 0 ? -1 : random.below(vocab); };
    for (std::size_t row = 0; row < rows; ++row) {
      for (std::size_t i = 0; i < allowed_width; ++i)
        allowed.push_back(static_cast<int>(any_token()));
      for (std::size_t i = 0; i < kBanned; ++i) banned.push_back(static_cast<int>(any_token()));
      allowed_lengths.push_back(
          static_cast<int>(random.one_of<std::size_t>({0, 0, 0, 2, allowed_width})));
      banned_lengths.push_back(static_cast<int>(random.below(kBanned + 1)));
      untils.push_back(random.one_of<std::int64_t>({-5, 0, 2, 3, 1 << 20, INT64_MAX}));
      word_counts.push_back(static_cast<int>(random.below(kWords + 1)));

      const Ids text = output_of(requests, row);
      offsets.push_back(0);
      for (std::size_t word = 0; word < kWords; ++word) {
        const auto start = static_cast<std::ptrdiff_t>(std::min(random.below(4), text.size()));
        words.insert(words.end(), text.end() - start, text.end());
        if (random.below(4) == 0) words.push_back(static_cast<int>(any_token()));
        words.push_back(static_cast<int>(any_token()));
        offsets.push_back(static_cast<int>(words.size() - row * kWordTokens));
      }
      words.resize((row + 1) * kWordTokens, 1 << 30);
    }
  }

  /// Without padding.
  static Ids output_of(const VariedRequests& requests, std::size_t row) {
    Ids text;
    for (const std::int64_t id :
         std::span(requests.outputs).subspan(row * requests.history, requests.history)) {
      if (id != -1) text.push_back(std::in_range<int>(id) ? static_cast<int>(id) : -2);
    }
    return text;
  }

  void fill(const sampling_rt::Spec& spec, SampleArgs& args) const {
    using sampling_rt::lists;
    args.allowed_tokens = lists(allowed.data(), static_cast<std::int32_t>(allowed_width));
    args.allowed_lengths = per_row(allowed_lengths.data());
    args.banned_tokens = lists(banned.data(), kBanned);
    args.banned_lengths = per_row(banned_lengths.data());
    args.banned_untils = per_row(untils.data());
    if (spec.penalties == 0) return;
    args.bad_words = lists(words.data(), kWordTokens);
    args.bad_word_offsets = lists(offsets.data(), kWords + 1);
    args.bad_word_counts = per_row(word_counts.data());
  }

  std::size_t vocab;
  std::size_t allowed_width;
  Ids allowed;
  Ids allowed_lengths;
  std::vector<std::int64_t> banned;
  Ids banned_lengths;
  std::vector<std::int64_t> untils;
  Ids words;
  Ids offsets;
  Ids word_counts;
};

}  // namespace srt::test
