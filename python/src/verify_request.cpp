#include <fmt/ranges.h>

#include "common/error.hpp"
#include "requests.hpp"

namespace srt::python {

Keywords VerifyRequest::keywords() {
  return Request::keywords(Op::verify)
      .add(ops::kVerifyArgsInputs)
      .add(takes::kArray, {"draft_probs", "draft_logits", "row_offsets"})
      .add(takes::kOutput, {"accepted", "agreed", "path"})
      .add(takes::kReal, {"threshold_single", "threshold_acc"})
      .add(takes::kText, {"schedule"})
      .add(takes::kFlag, {"draft_normalized", "adds_to_accepted", "adds_to_agreed"});
}

VerifyRequest::VerifyRequest(Arguments& given, bool writable) : Request(given, Op::verify) {
  const char* tokens = writable ? "out" : "tokens";
  read_tree(given, tokens);
  const Extents shape = extended(rows, drafts.nodes);
  use_tokens(given.dense(tokens, kIntegerDtypes, shape, writable));
  if (!writable) return;

  read_report(given, shape, shape, true);
  read_draft_values(given);
  drafts.schedule = given.choice("schedule", {"auto", "in_turn", "at_once"});
  drafts.threshold_single = given.real("threshold_single").value_or(1);
  drafts.threshold_acc = given.real("threshold_acc").value_or(1);
  drafts.accepted = given.dense("accepted", {args.token_dtype}, rows).data;
  drafts.agreed = given.dense("agreed", {args.token_dtype}, rows).data;
  drafts.path = given.dense("path", {args.token_dtype}, shape).data;
  drafts.adds_to_accepted = given.flag("adds_to_accepted").value_or(false) ? 1 : 0;
  drafts.adds_to_agreed = given.flag("adds_to_agreed").value_or(false) ? 1 : 0;
}

void VerifyRequest::read_tree(Arguments& given, const char* tokens) {
  if (packed_) {
    const View emitted = given.array(tokens, kIntegerDtypes);
    drafts.nodes = emitted.shape.empty() ? 1 : emitted.shape.back();
    drafts.row_offsets = given.per_row("row_offsets", kIntegerDtypes, std::array{args.batch + 1});
    drafts.packed_drafts = given.array("draft_tokens", kIntegerDtypes).shape.size() == 1 ? 1 : 0;
    drafts.packed_positions = packed_positions_ ? 1 : 0;
  } else {
    drafts.nodes = logits.count;
    drafts.request_stride = logits.outer_stride;
  }
  read_inputs(given, ops::kDraftTokenInputs, drafts.packed_drafts != 0 ? Extents{} : rows, 0,
              drafts, spec);
  read_inputs(given, ops::kLinkInputs, rows, 0, drafts, spec);
}

void VerifyRequest::read_draft_values(Arguments& given) {
  read_inputs(given, ops::kDraftInputs, rows, args.slot_count, drafts, spec);
  drafts.draft_normalized = given.flag("draft_normalized").value_or(false) ? 1 : 0;
  const bool from_logits = given.has("draft_logits");
  const char* name = from_logits ? "draft_logits" : "draft_probs";
  const Rule rule = choice_numbered<Rule>("rule", spec.rule);
  if (!weighs_drafts(rule)) {
    if (given.has(name)) reject(name, "set", "None unless the rule is rejection or block");
    return;
  }
  if (from_logits == given.has("draft_probs"))
    reject("rule", name_of(rule), "given one of draft_probs and draft_logits");
  if (from_logits && !given.has("draft_temperature"))
    reject("draft_temperature", "None", "the one that draft_logits were sampled at");
  const Rows values = given.rows(name, kScoreDtypes, kSteps);
  const std::int64_t count = args.slot_count != 0 ? args.slot_count : args.batch;
  const bool has_steps =
      packed_ ? values.count >= drafts.nodes - 1 : values.count == drafts.nodes - 1;
  if (values.leading[0] != count || !has_steps || values.width < 1 || values.width > logits.width) {
    reject(name, fmt::format("of shape ({}, {})", fmt::join(values.leading, ", "), values.width),
           fmt::format("of shape ({}, {}, {}), or narrower", count, drafts.nodes - 1, spec.vocab));
  }
  spec.draft_vocab = values.width < spec.vocab ? values.width : 0;
  spec.draft = from_logits ? SAMPLING_RT_LOGITS : SAMPLING_RT_PROBS;
  spec.draft_dtype = values.dtype;
  drafts.draft_values = values.data;
  drafts.draft_row_stride = values.stride;
  drafts.draft_request_stride = values.outer_stride;
}

}  // namespace srt::python
