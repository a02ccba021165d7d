#include "requests.hpp"

#include <fmt/ranges.h>

#include "common/error.hpp"

namespace srt::python {
namespace {

Extents extended(Extents shape, std::int64_t extent) {
  shape.push_back(extent);
  return shape;
}

}  // namespace

Keywords Request::keywords(Op op) {
  Keywords keywords(op, op == Op::verify ? "target_logits" : "logits");
  if (op != Op::verify) keywords.add(takes::kArray, {"row_indices"});
  if (op != Op::filter) keywords.add(ops::kDrawInputs).add(takes::kInteger, {"draw_version"});
  return keywords.add(ops::kStageInputs)
      .add(ops::kPreparationInputs)
      .add(takes::kArray, {"slots", "bitmask", "bitmask_indices"})
      .add(takes::kOutput, {"out", "status", "valid"})
      .add(takes::kInteger, {"vocab", "max_top_k", "blocks_per_row"})
      .add(takes::kFlag, {"ordinary_launch", "exact_top_k"});
}

Request::Request(Arguments& given, Op op) {
  read_spec_keywords(given, op, spec);
  read_rows(given);
  if (given.has("slots")) read_slots(given);
  args.blocks_per_row = given.integer("blocks_per_row").value_or(0);
  args.ordinary_launch = given.flag("ordinary_launch").value_or(false) ? 1 : 0;
  args.exact_top_k = given.flag("exact_top_k").value_or(false) ? 1 : 0;
  read_inputs(given, ops::kStageInputs, rows, args.slot_count, args, spec);
  if (op != Op::filter) read_draw(given);
  args.status = given.status(rows);
  args.valid = static_cast<std::uint8_t*>(given.dense("valid", {kBool}, rows).data);
  read_mask(given);
  read_inputs(given, ops::kPreparationInputs, rows, args.slot_count, args, spec);

  const std::optional<std::int64_t> pinned = given.integer("max_top_k");
  if (pinned && *pinned < 0) reject("max_top_k", *pinned, "0 or more");
  spec.k = pinned.value_or(args.top_ks.data != nullptr ? kSmallTopK
                                                       : std::max<std::int64_t>(args.top_k, 0));
}

void Request::read_rows(Arguments& given) {
  const bool verifies = spec.op == SAMPLING_RT_OP_VERIFY;
  const char* name = verifies ? "target_logits" : "logits";
  logits = given.rows(name, kScoreDtypes, verifies ? kSteps : kOneOrMany);
  spec.dtype = logits.dtype;
  spec.vocab = given.integer("vocab").value_or(logits.width);
  if (spec.vocab > logits.width)
    reject("vocab", spec.vocab, fmt::format("at most the columns of {} ({})", name, logits.width));
  if (!given.has("vocab") && (logits.width < 1 || logits.width > SAMPLING_RT_MAX_VOCAB))
    reject(name, fmt::format("{} columns wide", logits.width), "from 1 to 4194304");

  args.logits = logits.data;
  args.row_stride = logits.stride;
  rows = verifies ? Extents{logits.leading[0]} : logits.leading;
  if (given.has("row_indices")) {
    const View indices = given.array("row_indices", kIntegerDtypes);
    if (indices.shape.size() != 1)
      reject("row_indices", fmt::format("of {} axes", indices.shape.size()), "a list of rows");
    rows = {indices.shape[0]};
    args.row_indices = Arguments::per_row("row_indices", indices, rows);
    args.logits_rows = logits.count;
  }
  args.batch = rows.empty() ? 1 : rows[0];
}

void Request::read_slots(Arguments& given) {
  args.slots = given.per_row("slots", kIntegerDtypes, {&args.batch, 1});
  args.slot_count =
      std::max(slots_in(given, ops::kSampleArgsInputs), slots_in(given, ops::kDraftInputs));
  if (args.slot_count == 0)
    reject("slots", "set", "None unless a parameter or a list is an array of slots");
}

void Request::read_draw(Arguments& given) {
  read_inputs(given, ops::kDrawInputs, rows, args.slot_count, args, spec);
  const std::optional<std::int64_t> version = given.integer("draw_version");
  if (version == 0) reject("draw_version", 0, "1, 2 or None");
  args.draw_version = version.value_or(0);
}

void Request::read_mask(Arguments& given) {
  const bool verifies = spec.op == SAMPLING_RT_OP_VERIFY;
  const std::int64_t steps = verifies ? logits.count : 1;
  args.bitmask_indices =
      given.per_row("bitmask_indices", kIntegerDtypes, std::array{args.batch, steps});
  if (!given.has("bitmask")) return;
  spec.bitmask = 1;
  Rows mask = given.rows("bitmask", kWordDtypes,
                         verifies ? Layout{1, 3, "one mask, or one for each node"} : kOneOrMany);
  if (mask.leading.size() == 2) {
    if (mask.count == 1) mask.stride = mask.outer_stride;
    if (mask.leading != logits.leading || mask.outer_stride != mask.count * mask.stride)
      reject("bitmask", "of other steps than target_logits, or unevenly spaced",
             "requests x nodes x words");
    mask.count *= mask.leading[0];
  }
  // A mask for all the columns is wider than `vocab` needs, and must not look like an unpacked one.
  if (mask.width <= divide_up<std::int64_t>(logits.width, 32))
    mask.width =
        std::min(mask.width, divide_up<std::int64_t>(std::max<std::int64_t>(spec.vocab, 1), 32));
  args.bitmask = mask.as_lists("bitmask");
  if (given.has("bitmask_indices")) {
    args.bitmask_rows = mask.count;
  } else if (mask.count != args.batch * steps && mask.count != 1) {
    reject("bitmask", fmt::format("of {} rows", mask.count),
           fmt::format("of {}, or of one for all, without bitmask_indices", args.batch * steps));
  }
}

void Request::use_tokens(const Output& tokens) {
  args.token_row_stride = tokens.row_stride;
  args.tokens = tokens.data;
  args.token_dtype = tokens.dtype;
}

Keywords SampleRequest::keywords() {
  return Request::keywords(Op::sample)
      .add(takes::kOutput, {"logprob", "rank", "top_ids", "top_logprobs"})
      .add(takes::kInteger, {"draws", "logprobs"})
      .add(takes::kText, {"logprobs_mode", "pinned"});
}

SampleRequest::SampleRequest(Arguments& given, bool writable) : Request(given, Op::sample) {
  args.draws = given.integer("draws").value_or(1);
  const Extents shape = given.has("draws") ? extended(rows, args.draws) : rows;
  use_tokens(given.spaced(writable ? "out" : "tokens", kIntegerDtypes, rows, args.draws, writable));

  const std::optional<std::int64_t> count = given.integer("logprobs");
  if (!count) {
    if (given.has("logprobs_mode")) reject("logprobs_mode", "set", "None without logprobs");
    return;
  }
  spec.logprobs = SAMPLING_RT_LOGPROBS_RAW + given.choice("logprobs_mode", {"raw", "processed"});
  args.logprob =
      static_cast<float*>(given.dense("logprob", {SAMPLING_RT_F32}, shape, writable).data);
  args.rank = given.dense("rank", {args.token_dtype}, shape, writable).data;
  if (*count == 0) {
    given.excuse({"top_ids", "top_logprobs"});  // They have no columns.
    return;
  }
  const Extents top = extended(shape, *count);
  args.top_ids = given.dense("top_ids", {args.token_dtype}, top, writable).data;
  args.top_logprobs =
      static_cast<float*>(given.dense("top_logprobs", {SAMPLING_RT_F32}, top, writable).data);
  args.top_count = static_cast<std::int32_t>(std::min<std::int64_t>(*count, INT32_MAX));
}

Keywords VerifyRequest::keywords() {
  return Request::keywords(Op::verify)
      .add(ops::kVerifyArgsInputs)
      .add(takes::kArray, {"draft_probs", "draft_logits"})
      .add(takes::kOutput, {"accepted", "agreed", "path"})
      .add(takes::kReal, {"threshold_single", "threshold_acc"})
      .add(takes::kText, {"schedule"})
      .add(takes::kFlag, {"draft_normalized", "adds_to_accepted", "adds_to_agreed"});
}

VerifyRequest::VerifyRequest(Arguments& given, bool writable) : Request(given, Op::verify) {
  drafts.nodes = logits.count;
  drafts.request_stride = logits.outer_stride;
  read_inputs(given, ops::kTreeInputs, rows, 0, drafts, spec);
  use_tokens(given.dense(writable ? "out" : "tokens", kIntegerDtypes, logits.leading, writable));
  if (!writable) return;

  read_draft_values(given);
  drafts.schedule = given.choice("schedule", {"auto", "in_turn", "at_once"});
  drafts.threshold_single = given.real("threshold_single").value_or(1);
  drafts.threshold_acc = given.real("threshold_acc").value_or(1);
  drafts.accepted = given.dense("accepted", {args.token_dtype}, rows).data;
  drafts.agreed = given.dense("agreed", {args.token_dtype}, rows).data;
  drafts.path = given.dense("path", {args.token_dtype}, logits.leading).data;
  drafts.adds_to_accepted = given.flag("adds_to_accepted").value_or(false) ? 1 : 0;
  drafts.adds_to_agreed = given.flag("adds_to_agreed").value_or(false) ? 1 : 0;
}

void VerifyRequest::read_draft_values(Arguments& given) {
  read_inputs(given, ops::kDraftInputs, rows, args.slot_count, drafts, spec);
  drafts.draft_normalized = given.flag("draft_normalized").value_or(false) ? 1 : 0;
  const bool from_logits = given.has("draft_logits");
  const char* name = from_logits ? "draft_logits" : "draft_probs";
  if (spec.rule != SAMPLING_RT_RULE_REJECTION) {
    if (given.has(name)) reject(name, "set", "None unless the rule is rejection");
    return;
  }
  if (from_logits == given.has("draft_probs"))
    reject("rule", "rejection", "given one of draft_probs and draft_logits");
  if (from_logits && !given.has("draft_temperature"))
    reject("draft_temperature", "None", "the one that draft_logits were sampled at");
  const Rows values = given.rows(name, kScoreDtypes, kSteps);
  if (values.leading != Extents{args.batch, drafts.nodes - 1} ||
      (values.width != spec.vocab && values.width != logits.width)) {
    reject(name, fmt::format("of shape ({}, {})", fmt::join(values.leading, ", "), values.width),
           fmt::format("of shape ({}, {}, {})", args.batch, drafts.nodes - 1, spec.vocab));
  }
  spec.draft = from_logits ? SAMPLING_RT_LOGITS : SAMPLING_RT_PROBS;
  spec.draft_dtype = values.dtype;
  drafts.draft_values = values.data;
  drafts.draft_row_stride = values.stride;
  drafts.draft_request_stride = values.outer_stride;
}

}  // namespace srt::python
