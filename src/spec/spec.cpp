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

void settle_sampler(Spec& spec) {
  if (spec.ties == Ties::last) reject("ties", "last", "first, all or top_k");
  const bool edits = spec.logit_bias || spec.penalties;
  if (spec.input == Values::probs && edits)
    reject("input", "probs", "logits for logit_bias or penalties");
  if (spec.vocab > kMaxVocabWithTables &&
      (edits || spec.logprobs != Logprobs::none || spec.op == Op::verify)) {
    reject("vocab", spec.vocab, "at most 1048576 for logit_bias, penalties, logprobs or verify");
  }
  const bool has_top_k = spec.chain.has(Stage::top_k);
  if (!has_top_k && (spec.ties == Ties::top_k || !spec.chain.has(Stage::top_p)))
    spec.ties = Ties::first;
  spec.k = !has_top_k || spec.k == 0 || spec.k >= spec.vocab ? 0
           : spec.k <= kSmallTopK                            ? kSmallTopK
                                                             : kLargeTopK;
}

void settle_draft(Spec& spec) {
  if (spec.rule != Rule::rejection && (spec.draft != Values::probs || spec.draft_dtype))
    reject("rule", name_of(spec.rule), "rejection when draft or draft_dtype is set");
  const Dtype dtype =
      spec.draft_dtype.value_or(spec.draft == Values::probs ? Dtype::f32 : spec.dtype);
  if (spec.draft == Values::logits) {
    if (spec.input != Values::logits) reject("draft", "logits", "probs when the input is probs");
    if (dtype != spec.dtype) {
      reject("draft_dtype", name_of(dtype),
             fmt::format("the dtype ({}) for draft logits", name_of(spec.dtype)));
    }
  }
  if (spec.uses_rejection()) spec.draft_dtype = dtype;
}

}  // namespace

u32 checked_vocab(const Spec& /*spec*/, std::int64_t vocab) {
  if (vocab < 1 || vocab > kMaxVocab) reject("vocab", vocab, "from 1 to 4194304");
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
