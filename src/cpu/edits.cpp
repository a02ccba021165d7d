#include "cpu/edits.hpp"

#include <algorithm>

namespace srt::cpu {
namespace {

/// The tokens that a penalty applies to, and how often the output has each.
class Occurrences {
 public:
  Occurrences(Workspace& workspace, std::size_t vocab)
      : seen_(workspace.take<u32>(divide_up<std::size_t>(vocab, 32))),
        tokens_(workspace.take<u32>(vocab)),
        counts_(workspace.take<u32>(vocab)) {
    std::ranges::fill(seen_, 0);
  }

  void add(u32 token, u32 count) {
    if ((seen_[token / 32] >> token % 32 & 1) == 0) {
      seen_[token / 32] |= 1U << token % 32;
      tokens_[size_++] = token;
      counts_[token] = 0;
    }
    counts_[token] += count;
  }

  [[nodiscard]] std::span<const u32> tokens() const { return tokens_.first(size_); }
  [[nodiscard]] u32 count(u32 token) const { return counts_[token]; }

 private:
  std::span<u32> seen_;  ///< A bit for each token. Only these tokens' counts are initialized.
  std::span<u32> tokens_;
  std::span<u32> counts_;
  std::size_t size_ = 0;
};

}  // namespace

bool has_edits(const Preparation& preparation, const Bans& bans) {
  return (preparation.mask_words | preparation.prompt_words) != 0 || bans.any() ||
         std::ranges::any_of(preparation.lists, [](const IdList& list) { return list.size != 0; });
}

bool apply_bias_and_penalties(Workspace& workspace, std::span<float> values,
                              const Preparation& preparation) {
  const Workspace::Scope scope(workspace);
  const Penalties& penalties = preparation.penalties;
  Occurrences occurrences(workspace, values.size());
  bool in_range = true;
  for (const ListKind kind :
       {ListKind::bias, ListKind::prompt, ListKind::output, ListKind::drafts}) {
    const IdList& list = preparation.list(kind);
    for (u32 entry = 0; entry < list.size; ++entry) {
      const auto token = static_cast<u32>(list[entry]);
      if (token >= values.size()) {
        in_range = in_range && list[entry] == IdList::kPadding;
      } else if (kind == ListKind::bias) {
        values[token] += preparation.bias(entry);
      } else if (kind == ListKind::prompt ? penalties.read_prompt() : penalties.read_output()) {
        occurrences.add(token, kind == ListKind::prompt ? 0 : 1);
      }
    }
  }
  const IdList& dense = preparation.list(ListKind::counts);
  for (u32 token = 0; token < dense.size; ++token) {
    const auto count = static_cast<u32>(dense[token]);
    in_range = in_range && count <= kMostOutputTokens;
    if (count != 0 && count <= kMostOutputTokens) occurrences.add(token, count);
  }
  for (u32 word = 0; word < preparation.prompt_words; ++word) {
    for (u32 bits = preparation.prompt_mask[word]; bits != 0; bits &= bits - 1) {
      const u64 token = u64{32} * word + lowest_bit(bits);
      if (token < values.size()) occurrences.add(static_cast<u32>(token), 0);
    }
  }
  for (const u32 token : occurrences.tokens()) {
    float& x = values[token];
    x = penalties.counted(penalties.read_prompt() ? penalties.repeated(x) : x,
                          occurrences.count(token));
  }
  return in_range;
}

bool apply_bans(Workspace& workspace, std::span<float> values, const Bans& bans,
                const Preparation& preparation) {
  bool in_range = true;
  const auto is_token = [&](i32 id) {
    in_range = in_range && static_cast<u32>(id) + 1 <= values.size();
    return static_cast<u32>(id) < values.size();
  };
  const auto keep_out = [&](i32 id) {
    if (is_token(id)) values[static_cast<u32>(id)] = -infinity();
  };
  if (IdList allowed = bans.allowed; allowed.pop() != IdList::kPadding) {
    const Workspace::Scope scope(workspace);
    const std::span<u32> words = workspace.take<u32>(divide_up<std::size_t>(values.size(), 32));
    std::ranges::fill(words, 0);
    for (u32 i = 0; i < bans.allowed.size; ++i) {
      const auto token = static_cast<u32>(bans.allowed[i]);
      if (is_token(bans.allowed[i])) words[token / 32] |= 1U << token % 32;
    }
    workspace.passes().mask(words, values.data());
  }
  for (u32 i = 0; i < bans.banned.size; ++i) keep_out(bans.banned[i]);
  for (u32 word = 0; word < bans.words; ++word)
    keep_out(bans.ending_of(word, preparation.whole_output(), preparation.list(ListKind::drafts)));
  return in_range;
}

void apply_mask(const Passes& passes, std::span<float> values, const Preparation& preparation) {
  if (preparation.mask_words == 0) return;
  const std::size_t words =
      std::min<std::size_t>(preparation.mask_words, divide_up<std::size_t>(values.size(), 32));
  passes.mask({preparation.mask, words}, values.data());
  std::ranges::fill(values.subspan(std::min(32 * words, values.size())), -infinity());
}

}  // namespace srt::cpu
