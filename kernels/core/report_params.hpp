// What `sample`, `score` and `verify` report about a distribution, beside any token.
#pragma once

#include "core/distribution_params.hpp"
#include "core/order.hpp"

namespace srt {

constexpr u32 kMostTopLogprobs = 1024;

/// Each pointer may be null.
struct LogprobOutputs {
  float* logprob;
  void* rank;
  void* top_ids;
  float* top_logprobs;
  float* entropy;
  u32 top_count;
  bool wanted;         ///< Some output needs the distribution that they describe.
  bool needs_entropy;  ///< Some output needs its entropy.
  bool ranks_ties;     ///< A rank also counts the token's equals that come after it.
};

/// Each pointer may be null.
struct KeptOutputs {
  void* count;
  void* ids;
  u32* mask;
  u32 width;  ///< Of `ids`.

  [[nodiscard]] bool wanted() const { return count != nullptr || mask != nullptr || width != 0; }
};

/// Ranks, counts and ids are as wide as the tokens.
struct ReportParams : DistributionParams {
  bool wide_tokens;
  LogprobOutputs logprobs;
  KeptOutputs kept;

  [[nodiscard]] u32 id_bytes() const { return wide_tokens ? 8 : 4; }
  [[nodiscard]] bool reports() const { return logprobs.wanted || kept.wanted(); }

  void write_chosen(u32 output, float logprob, i64 rank) const {
    if (logprobs.logprob != nullptr) logprobs.logprob[output] = logprob;
    if (logprobs.rank != nullptr) write_id(logprobs.rank, wide_tokens, output, rank);
  }

  /// For an id that has no probability. Padding is skipped, and adds nothing to a sum of logprobs.
  void write_without_token(u32 output, u32 id) const {
    write_chosen(output, static_cast<i32>(id) == IdList::kPadding ? 0 : -infinity(), -1);
  }

  void write_top(u32 output, u32 place, i64 id, float logprob) const {
    const u64 at = u64{output} * logprobs.top_count + place;
    write_id(logprobs.top_ids, wide_tokens, at, id);
    logprobs.top_logprobs[at] = logprob;
  }

  void write_entropy(u32 output, float entropy) const {
    if (logprobs.entropy != nullptr) logprobs.entropy[output] = entropy;
  }

  void write_kept_count(u32 output, u32 count) const {
    if (kept.count != nullptr) write_id(kept.count, wide_tokens, output, count);
  }

  void write_kept_id(u32 output, u32 place, i64 id) const {
    write_id(kept.ids, wide_tokens, u64{output} * kept.width + place, id);
  }

  /// May be null.
  [[nodiscard]] u32* kept_mask(u32 output, u32 vocab) const {
    return kept.mask == nullptr ? nullptr : kept.mask + u64{output} * divide_up(vocab, 32U);
  }

  /// Fills every output for a place with no row. `count` threads share the work, and this is `own`.
  void write_nothing(u32 output, u32 vocab, u32 own = 0, u32 count = 1) const {
    SRT_ROLLED
    for (u32 i = own; i < logprobs.top_count; i += count) write_top(output, i, -1, -infinity());
    SRT_ROLLED
    for (u32 i = own; i < kept.width; i += count) write_kept_id(output, i, -1);
    SRT_ROLLED
    for (u32 i = own; kept.mask != nullptr && 32 * i < vocab; i += count)
      kept_mask(output, vocab)[i] = 0;
    if (own != 0) return;
    write_without_token(output, static_cast<u32>(IdList::kPadding));
    write_entropy(output, 0);
    write_kept_count(output, 0);
  }
};

/// A token's rank counts the keys from this one up. `last` ends the distribution, which has it.
inline Key rank_key(const ReportParams& params, float value, u32 token, Key last) {
  return greater(key_of(value, params.logprobs.ranks_ties ? kLastIndex : token), last);
}

}  // namespace srt
