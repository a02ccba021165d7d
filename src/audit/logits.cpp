#include "audit/logits.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "audit/history.hpp"
#include "cpu/row.hpp"

namespace srt::audit {
namespace {

double rounded(double x) { return static_cast<float>(x); }

/// Calls visit(entry, token) for the ids that are tokens.
template <class Visit>
void for_each_token(const IdList& list, u32 vocab, Visit visit) {
  for (u32 entry = 0; entry < list.size; ++entry) {
    const i64 id = id_at(list.ids, list.wide, entry);
    if (id >= 0 && id < vocab) visit(entry, static_cast<std::size_t>(id));
  }
}

/// The tokens that the penalties see, and how often the output has each.
using Counts = std::map<std::size_t, double>;

Counts counts_in_window(const History& history, u32 vocab) {
  const Text text(history);
  const std::size_t size = text.ids.size();
  Counts counts;
  for (std::size_t at = size - std::min<std::size_t>(size, history.window); at < size; ++at) {
    if (const auto token = static_cast<u32>(text.ids[at]); token < vocab)
      counts[token] += at < text.prompt_size ? 0 : 1;
  }
  return counts;
}

Counts counts_in_lists(const Preparation& preparation, u32 vocab) {
  Counts counts;
  for_each_token(preparation.list(ListKind::prompt), vocab,
                 [&](u32, std::size_t token) { counts[token] += 0; });
  for (const ListKind kind : {ListKind::output, ListKind::drafts})
    for_each_token(preparation.list(kind), vocab,
                   [&](u32, std::size_t token) { counts[token] += 1; });
  return counts;
}

void penalize(std::vector<double>& logits, const Preparation& preparation, const History& history) {
  const auto vocab = static_cast<u32>(logits.size());
  Counts counts =
      history.has_window ? counts_in_window(history, vocab) : counts_in_lists(preparation, vocab);
  const IdList& dense = preparation.list(ListKind::counts);
  for (u32 token = 0; token < vocab; ++token) {
    const i64 count = token < dense.size ? id_at(dense.ids, dense.wide, token) : 0;
    if (count > 0 && count <= kMostOutputTokens) counts[token] += static_cast<double>(count);
    if (token / 32 < preparation.prompt_words &&
        (preparation.prompt_mask[token / 32] & 1U << token % 32) != 0)
      counts[token] += 0;
  }
  const auto [repetition, frequency, presence] = preparation.penalties;
  for (const auto& [token, count] : counts) {
    double& logit = logits[token];
    logit = rounded(logit < 0 ? logit * repetition : logit / repetition);
    logit = rounded(logit - rounded(count * frequency));
    if (count > 0) logit = rounded(logit - presence);
  }
}

/// The ids from `start` up to `end`, without padding.
std::vector<i64> ids_in(const IdList& list, i64 start, i64 end) {
  std::vector<i64> ids;
  for (i64 at = start; start >= 0 && end <= list.size && at < end; ++at)
    ids.push_back(id_at(list.ids, list.wide, static_cast<u64>(at)));
  std::erase(ids, -1);
  return ids;
}

std::vector<i64> ids_in(const IdList& list) { return ids_in(list, 0, list.size); }

void apply_bans(std::vector<double>& logits, const Bans& bans, const Preparation& preparation) {
  if (!bans.any()) return;
  std::vector<bool> allowed(logits.size(), ids_in(bans.allowed).empty());
  const auto set = [&](i64 id, bool value) {
    if (id >= 0 && id < std::ssize(logits)) allowed[static_cast<std::size_t>(id)] = value;
  };
  for (const i64 id : ids_in(bans.allowed)) set(id, true);
  for (const i64 id : ids_in(bans.banned)) set(id, false);
  std::vector<i64> text = ids_in(preparation.whole_output());
  std::ranges::copy(ids_in(preparation.list(ListKind::drafts)), std::back_inserter(text));
  const IdList& offsets = bans.word_offsets;
  for (u32 i = 0; i < bans.words; ++i) {
    const std::vector<i64> word = ids_in(bans.word_tokens, id_at(offsets.ids, offsets.wide, i),
                                         id_at(offsets.ids, offsets.wide, i + 1));
    if (!word.empty() && word.size() <= text.size() + 1 &&
        std::equal(word.rbegin() + 1, word.rend(), text.rbegin()))
      set(word.back(), false);
  }
  for (std::size_t token = 0; token < logits.size(); ++token) {
    if (!allowed[token]) logits[token] = -HUGE_VAL;
  }
}

}  // namespace

std::vector<double> logits_of(const Spec& spec, const void* rows, const RowInputs& inputs) {
  const Preparation& preparation = inputs.preparation;
  const std::vector<float> stored = cpu::read_row(spec.dtype, rows, inputs.offset, spec.vocab);
  std::vector<double> logits(stored.begin(), stored.end());
  if (spec.input == Values::probs) {
    for (double& value : logits) value = std::log(value);
  }
  for_each_token(preparation.list(ListKind::bias), spec.vocab, [&](u32 entry, std::size_t token) {
    logits[token] = rounded(logits[token] + preparation.bias(entry));
  });
  penalize(logits, preparation, inputs.history);
  lower_repeats(logits, inputs.history);
  apply_bans(logits, inputs.bans, preparation);
  for (u32 token = 0; preparation.mask != nullptr && token < spec.vocab; ++token) {
    if (token / 32 >= preparation.mask_words ||
        (preparation.mask[token / 32] & 1U << token % 32) == 0)
      logits[token] = -HUGE_VAL;
  }
  return logits;
}

RowParameters parameters_of(const DistributionParams& params, const RowInputs& inputs) {
  const u32 slot = inputs.slot.index;
  RowParameters asked{{},
                      inputs.invalid ? NAN : params.temperature.at(slot),
                      params.top_k.at(slot),
                      params.top_p.at(slot),
                      params.min_p.at(slot),
                      params.exact_top_k,
                      params.extra.min_keep.at(slot)};
  for_each_extra([&](ExtraRule, double& value, const auto& given) { value = given.at(slot); },
                 asked, params.extra);
  return asked;
}

i64 id_at(const void* ids, bool wide, u64 at) {
  return wide ? static_cast<const i64*>(ids)[at] : static_cast<const i32*>(ids)[at];
}

i64 token_at(const SampleParams& params, u32 row, u32 draw) {
  return id_at(params.tokens, params.wide_tokens, row * params.token_stride + draw);
}

}  // namespace srt::audit
