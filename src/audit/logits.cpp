#include "audit/logits.hpp"

#include <cmath>
#include <map>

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

void penalize(std::vector<double>& logits, const Preparation& preparation) {
  const auto vocab = static_cast<u32>(logits.size());
  std::map<std::size_t, double> counts;
  for_each_token(preparation.list(ListKind::prompt), vocab,
                 [&](u32, std::size_t token) { counts[token] += 0; });
  for (const ListKind kind : {ListKind::output, ListKind::drafts})
    for_each_token(preparation.list(kind), vocab,
                   [&](u32, std::size_t token) { counts[token] += 1; });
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

}  // namespace

std::vector<double> logits_of(const Spec& spec, const void* rows, u64 offset,
                              const Preparation& preparation) {
  const std::vector<float> stored = cpu::read_row(spec.dtype, rows, offset, spec.vocab);
  std::vector<double> logits(stored.begin(), stored.end());
  if (spec.input == Values::probs) {
    for (double& value : logits) value = std::log(value);
  }
  for_each_token(preparation.list(ListKind::bias), spec.vocab, [&](u32 entry, std::size_t token) {
    logits[token] = rounded(logits[token] + preparation.bias(entry));
  });
  penalize(logits, preparation);
  for (u32 token = 0; preparation.mask != nullptr && token < spec.vocab; ++token) {
    if (token / 32 >= preparation.mask_words ||
        (preparation.mask[token / 32] & 1U << token % 32) == 0)
      logits[token] = -HUGE_VAL;
  }
  return logits;
}

RowParameters parameters_of(const DistributionParams& params, u32 row,
                            const Preparation& preparation) {
  const u32 slot = params.slot(row).index;
  return {preparation.invalid ? NAN : params.temperature.at(slot), params.top_k.at(slot),
          params.top_p.at(slot), params.min_p.at(slot), params.exact_top_k};
}

i64 id_at(const void* ids, bool wide, u64 at) {
  return wide ? static_cast<const i64*>(ids)[at] : static_cast<const i32*>(ids)[at];
}

i64 token_at(const SampleParams& params, u32 row, u32 draw) {
  return id_at(params.tokens, params.wide_tokens, row * params.token_stride + draw);
}

}  // namespace srt::audit
