#include "cpu/values.hpp"

#include <unordered_map>

#include "cpu/row.hpp"

namespace srt::cpu {
namespace {

/// Returns whether every id is padding or in the vocabulary, and every count is possible.
bool edit(std::vector<float>& values, const Preparation& preparation) {
  const Penalties& penalties = preparation.penalties;
  std::unordered_map<u32, u32> counts;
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
        counts[token] += kind == ListKind::prompt ? 0 : 1;
      }
    }
  }
  const IdList& dense = preparation.list(ListKind::counts);
  for (u32 token = 0; token < dense.size; ++token) {
    const auto count = static_cast<u32>(dense[token]);
    in_range = in_range && count <= kMostOutputTokens;
    if (count != 0 && count <= kMostOutputTokens) counts[token] += count;
  }
  for (u32 token = 0; preparation.prompt_words != 0 && token < values.size(); ++token) {
    if (preparation.prompt_mask_has(token)) counts.try_emplace(token);
  }
  for (const auto& [token, count] : counts) {
    float& x = values[token];
    x = penalties.counted(penalties.read_prompt() ? penalties.repeated(x) : x, count);
  }
  return in_range;
}

/// Returns whether every id is padding or in the vocabulary, and every bad word is in its list.
bool ban(std::vector<float>& values, const Bans& bans, const Preparation& preparation) {
  bool in_range = true;
  const auto is_token = [&](i32 id) {
    in_range = in_range && static_cast<u32>(id) + 1 <= values.size();
    return static_cast<u32>(id) < values.size();
  };
  const auto keep_out = [&](i32 id) {
    if (is_token(id)) values[static_cast<u32>(id)] = -infinity();
  };
  if (IdList allowed = bans.allowed; allowed.pop() != IdList::kPadding) {
    std::vector<float> only(values.size(), -infinity());
    for (u32 i = 0; i < bans.allowed.size; ++i) {
      const auto token = static_cast<u32>(bans.allowed[i]);
      if (is_token(bans.allowed[i])) only[token] = values[token];
    }
    values = std::move(only);
  }
  for (u32 i = 0; i < bans.banned.size; ++i) keep_out(bans.banned[i]);
  for (u32 word = 0; word < bans.words; ++word)
    keep_out(bans.ending_of(word, preparation.whole_output(), preparation.list(ListKind::drafts)));
  return in_range;
}

}  // namespace

RowValues::RowValues(Dtype dtype, Values row_kind, const void* rows, u64 offset, u32 vocab,
                     const Preparation& preparation, const Bans& bans)
    : kind(row_kind), values(read_row(dtype, rows, offset, vocab)) {
  if (!edit(values, preparation)) status |= kStatusBadId;
  if (kind == Values::probs) {
    for (float& value : values) value = value_of_probability(value);
  }
  if (!ban(values, bans, preparation)) status |= kStatusBadId;
  for (u32 token = 0; token < vocab; ++token) {
    float& value = values[token];
    if (!preparation.allows(token)) value = -infinity();
    if (std::isnan(value)) {
      status |= kStatusNan;
      value = -infinity();
    } else if (value > max) {
      max = value;
      first_token = token;
    }
  }
}

}  // namespace srt::cpu
