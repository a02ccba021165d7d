#include "requests.hpp"

#include <fmt/ranges.h>

#include "common/error.hpp"
#include "shared/order.hpp"
#include "shared/shape.hpp"

namespace srt::python {
namespace {

Extents extended(Extents shape, std::int64_t extent) {
  shape.push_back(extent);
  return shape;
}

}  // namespace

Request::Request(Arguments& given, sampling_rt_op op) {
  spec.op = op;
  read_rows(given);
  spec.chain = given.text("chain");
  spec.ties = given.choice("ties", {"first", "all"});
  spec.input = given.choice("input", {"logits", "probs"});
  spec.deterministic = given.flag("deterministic").value_or(true) ? 1 : 0;

  args.blocks_per_row = given.integer("blocks_per_row").value_or(0);
  args.ordinary_launch = given.flag("ordinary_launch").value_or(false) ? 1 : 0;
  given.parameter("temperature", args.batch, args.temperature, args.temperatures);
  given.parameter("top_k", args.batch, args.top_k, args.top_ks);
  given.parameter("top_p", args.batch, args.top_p, args.top_ps);
  given.parameter("min_p", args.batch, args.min_p, args.min_ps);
  given.parameter("seed", args.batch, args.seed, args.seeds);
  given.parameter("position", args.batch, args.position, args.positions);
  args.status = given.status(rows);
  args.valid = static_cast<std::uint8_t*>(given.dense("valid", {kBool}, rows).data);
  read_mask(given);
  read_edits(given);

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
  if (!given.has("vocab") && (logits.width < 1 || logits.width > kMaxVocab))
    reject(name, fmt::format("{} columns wide", logits.width), "from 1 to 4194304");

  args.logits = logits.data;
  args.row_stride = logits.stride;
  rows = verifies ? Extents{logits.leading[0]} : logits.leading;
  if (given.has("row_indices")) {
    const Rows indices = given.rows("row_indices", kIntegerDtypes, {1, 1, "a list of rows"});
    rows = {indices.width};
    args.row_indices = {indices.data, indices.dtype, 0};
    args.logits_rows = logits.count;
  }
  args.batch = rows.empty() ? 1 : rows[0];
}

void Request::read_mask(Arguments& given) {
  const bool verifies = spec.op == SAMPLING_RT_OP_VERIFY;
  const std::int64_t steps = verifies ? logits.count : 1;
  args.bitmask_indices = given.per_row("bitmask_indices", kIntegerDtypes, args.batch, steps);
  if (!given.has("bitmask")) return;
  spec.bitmask = 1;
  Rows mask = given.rows("bitmask", {SAMPLING_RT_I32, kU32},
                         verifies ? Layout{1, 3, "one mask, or one for each node"} : kOneOrMany);
  if (mask.leading.size() == 2) {
    if (mask.count == 1) mask.stride = mask.outer_stride;
    if (mask.leading != logits.leading || mask.outer_stride != mask.count * mask.stride)
      reject("bitmask", "of other steps than target_logits, or unevenly spaced",
             "requests x nodes x words");
    mask.count *= mask.leading[0];
  }
  args.bitmask = mask.as_lists("bitmask");
  if (given.has("bitmask_indices")) {
    args.bitmask_rows = mask.count;
  } else if (mask.count != args.batch * steps && mask.count != 1) {
    reject("bitmask", fmt::format("of {} rows", mask.count),
           fmt::format("of {}, or of one for all, without bitmask_indices", args.batch * steps));
  }
}

void Request::read_edits(Arguments& given) {
  spec.logit_bias = given.has("logit_bias_ids") ? 1 : 0;
  args.bias_ids = given.lists("logit_bias_ids", kIntegerDtypes, args.batch);
  args.bias_values = given.lists("logit_bias_values", kRealDtypes, args.batch);

  // One axis could be taken for one token in each row.
  const Layout history = rows.empty() ? kOneOrMany : kMany;
  args.prompt_tokens = given.lists("prompt_tokens", kIntegerDtypes, args.batch, history);
  args.output_tokens = given.lists("output_tokens", kIntegerDtypes, args.batch, history);
  const bool has_output = given.has("output_tokens");
  spec.penalties = has_output || given.has("prompt_tokens") ? 1 : 0;
  const auto penalty = [&](const char* name, float& scalar, sampling_rt_array& array,
                           bool has_history) {
    const float off = scalar;
    given.parameter(name, args.batch, scalar, array);
    if (!has_history && (scalar != off || array.data != nullptr))
      reject(name, "set",
             "off without the tokens that it counts; pass output_tokens, even if empty");
  };
  penalty("repetition_penalty", args.repetition_penalty, args.repetition_penalties,
          spec.penalties == 1);
  penalty("frequency_penalty", args.frequency_penalty, args.frequency_penalties, has_output);
  penalty("presence_penalty", args.presence_penalty, args.presence_penalties, has_output);
}

void Request::use_tokens(Arguments& given, const Extents& shape, bool writable) {
  const Output tokens = given.dense(writable ? "out" : "tokens", kIntegerDtypes, shape, writable);
  args.tokens = tokens.data;
  args.token_dtype = tokens.dtype;
}

SampleRequest::SampleRequest(Arguments& given, bool writable)
    : Request(given, SAMPLING_RT_OP_SAMPLE) {
  args.draws = given.integer("draws").value_or(1);
  const Extents shape = given.has("draws") ? extended(rows, args.draws) : rows;
  use_tokens(given, shape, writable);

  const std::optional<std::int64_t> count = given.integer("logprobs");
  if (!count) {
    if (given.has("logprobs_mode")) reject("logprobs_mode", "set", "None without logprobs");
    return;
  }
  spec.logprobs = SAMPLING_RT_LOGPROBS_RAW + given.choice("logprobs_mode", {"raw", "processed"});
  args.logprob =
      static_cast<float*>(given.dense("logprob", {SAMPLING_RT_F32}, shape, writable).data);
  args.rank = given.dense("rank", {args.token_dtype}, shape, writable).data;
  if (*count == 0) return;
  const Extents top = extended(shape, *count);
  args.top_ids = given.dense("top_ids", {args.token_dtype}, top, writable).data;
  args.top_logprobs =
      static_cast<float*>(given.dense("top_logprobs", {SAMPLING_RT_F32}, top, writable).data);
  args.top_count = static_cast<std::int32_t>(std::min<std::int64_t>(*count, INT32_MAX));
}

VerifyRequest::VerifyRequest(Arguments& given, bool writable)
    : Request(given, SAMPLING_RT_OP_VERIFY) {
  spec.rule = given.choice("rule", {"rejection", "target_only", "match"});
  drafts.nodes = logits.count;
  drafts.request_stride = logits.outer_stride;
  drafts.draft_tokens = given.lists("draft_tokens", kIntegerDtypes, args.batch, kMany);
  drafts.parents = given.lists("parents", kIntegerDtypes, args.batch);
  drafts.first_children = given.lists("first_children", kIntegerDtypes, args.batch);
  drafts.next_siblings = given.lists("next_siblings", kIntegerDtypes, args.batch);
  use_tokens(given, logits.leading, writable);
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
  given.parameter("draft_temperature", args.batch, drafts.draft_temperature,
                  drafts.draft_temperatures);
  given.parameter("draft_top_k", args.batch, drafts.draft_top_k, drafts.draft_top_ks);
  given.parameter("draft_top_p", args.batch, drafts.draft_top_p, drafts.draft_top_ps);
  given.parameter("draft_min_p", args.batch, drafts.draft_min_p, drafts.draft_min_ps);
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
