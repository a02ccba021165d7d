// What makes a spec valid, and its canonical form.
#include "spec/spec.hpp"

#include "common/error.hpp"
#include "core/order.hpp"
#include "spec/fields.hpp"

namespace srt {
namespace {

constexpr u32 kLargeTopK = 1024;

void settle_selector(Spec& spec) {
  if (spec.ties == Ties::all || spec.ties == Ties::top_k)
    reject("ties", name_of(spec.ties), "first or last for topk");
  if (!spec.deterministic && spec.sort != Sort::none) {
    reject("sort", name_of(spec.sort),
           "none unless deterministic is true, since sorting would hide a set that may change");
  }
  if (spec.deterministic && spec.sort == Sort::none) spec.sort = Sort::ascending;
  spec.vocab = spec.vocab <= kShortRow ? kShortRow : kMaxVocab;
}

void settle_stages(Spec& spec) {
  spec.chain = canonical(spec.chain);
  if (!spec.is_staged() && !spec.reads_history()) return;
  constexpr std::string_view kWhich =
      "for min_keep, penalty_last_n, dry, no_repeat_ngram, and every stage but temperature, top_k, "
      "top_p and min_p";
  if (spec.input == Values::probs) reject("input", "probs", fmt::format("logits {}", kWhich));
  if (spec.vocab > kMaxVocabWithTables)
    reject("vocab", spec.vocab, fmt::format("at most 1048576 {}", kWhich));
  spec.penalties = spec.penalties || spec.reads_history();
}

void settle_sampler(Spec& spec) {
  settle_stages(spec);
  if (spec.ties == Ties::last) reject("ties", "last", "first, all or top_k");
  if (spec.input == Values::probs && (spec.logit_bias || spec.penalties))
    reject("input", "probs", "logits for logit_bias or penalties");
  if (spec.input == Values::probs && spec.gradient)
    reject("input", "probs", "logits for a gradient");
  if (spec.op == Op::score && spec.logprobs == Logprobs::none) spec.logprobs = Logprobs::raw;
  if (spec.entropy && spec.logprobs == Logprobs::none)
    reject("logprobs", "none", "raw, scaled or processed with entropy, to say what that describes");
  if (spec.vocab > kMaxVocabWithTables && (spec.has_edits() || spec.logprobs != Logprobs::none ||
                                           spec.kept || spec.sharded || spec.op == Op::verify)) {
    reject("vocab", spec.vocab,
           "at most 1048576 for logit_bias, penalties, bans, logprobs, kept, sharded, score or "
           "verify");
  }
  const bool has_top_k = spec.chain.has(Stage::top_k);
  if (!has_top_k && (spec.ties == Ties::top_k || !(spec.chain.has(Stage::top_p) || spec.min_keep)))
    spec.ties = Ties::first;
  spec.k = !has_top_k || spec.k == 0 || spec.k >= spec.vocab ? 0
           : spec.k <= kSmallTopK                            ? kSmallTopK
                                                             : kLargeTopK;
}

void settle_draft(Spec& spec) {
  if (!weighs_drafts(spec.rule) &&
      (spec.draft != Values::probs || spec.draft_dtype || spec.draft_vocab != 0)) {
    reject("rule", name_of(spec.rule),
           "rejection or block when draft, draft_dtype or draft_vocab is set");
  }
  if (spec.draft == Values::logits && spec.input != Values::logits)
    reject("draft", "logits", "probs when the input is probs");
  if (spec.weighs_drafts() && !spec.draft_dtype)
    spec.draft_dtype = spec.draft == Values::probs ? Dtype::f32 : spec.dtype;
  if (spec.draft_vocab == spec.vocab) spec.draft_vocab = 0;
}

}  // namespace

u32 checked_vocab(const Spec& /*spec*/, std::int64_t vocab) {
  if (vocab < 1 || vocab > kMaxVocab) reject("vocab", vocab, "from 1 to 4194304");
  return static_cast<u32>(vocab);
}

u32 checked_draft_vocab(const Spec& spec, std::int64_t vocab) {
  if (vocab < 0 || vocab > spec.vocab)
    reject("draft_vocab", vocab, fmt::format("at most the vocab ({}), or 0 for that", spec.vocab));
  return static_cast<u32>(vocab);
}

u32 checked_k(const Spec& spec, std::int64_t k) {
  if (spec.op == Op::topk && (k < 1 || k > kMaxSelected)) reject("k", k, "from 1 to 8192 for topk");
  if (k < 0) reject("k", k, "0 (no top-k) or more");
  return static_cast<u32>(std::min<std::int64_t>(k, kMaxVocab));
}

Spec canonical(Spec spec) {
  if (spec.op == Op::topk) {
    settle_selector(spec);
  } else {
    settle_sampler(spec);
    settle_draft(spec);
  }
  return spec;
}

}  // namespace srt
