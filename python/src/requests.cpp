#include "requests.hpp"

#include "common/error.hpp"

namespace srt::python {

namespace {

bool draws(Op op) { return op == Op::sample || op == Op::verify; }

}  // namespace

Keywords Request::keywords(Op op) {
  Keywords keywords(op, op == Op::verify ? "target_logits" : "logits");
  if (op != Op::verify) keywords.add(takes::kArray, {"row_indices"});
  keywords.add(ops::kDrawInputs);
  if (draws(op)) keywords.add(takes::kInteger, {"draw_version"});
  if (op != Op::score) keywords.add(takes::kOutput, {"out"});
  if (op != Op::filter) {
    keywords
        .add(takes::kOutput, {"logprob", "rank", "top_ids", "top_logprobs", "entropy", "kept_count",
                              "kept_ids", "kept_bitmask"})
        .add(takes::kInteger, {"logprobs", "kept"})
        .add(takes::kText, {"logprobs_mode", "pinned"})
        .add(takes::kFlag, {"rank_counts_ties"});
  }
  return keywords.add(ops::kStageInputs)
      .add(ops::kExtraStageInputs)
      .add(ops::kPreparationInputs)
      .add(ops::kHistoryInputs)
      .add(ops::kBanInputs)
      .add(ops::kPositionInputs)
      .add(takes::kArray, {"slots", "bitmask", "bitmask_indices"})
      .add(takes::kOutput, {"status", "valid"})
      .add(takes::kInteger, {"vocab", "max_top_k", "blocks_per_row"})
      .add(takes::kFlag, {"ordinary_launch", "exact_top_k"});
}

Request::Request(Arguments& given, Op op, Columns columns) {
  read_spec_keywords(given, op, spec);
  read_rows(given, op, columns);
  read_batch(given, op);
  if (given.has("slots")) read_slots(given);
  args.blocks_per_row = given.integer("blocks_per_row").value_or(0);
  args.ordinary_launch = given.flag("ordinary_launch").value_or(false) ? 1 : 0;
  args.exact_top_k = given.flag("exact_top_k").value_or(false) ? 1 : 0;
  read_inputs(given, ops::kStageInputs, rows, args.slot_count, args, spec);
  read_inputs(given, ops::kExtraStageInputs, rows, args.slot_count, args, spec);
  read_position(given);
  read_inputs(given, ops::kDrawInputs, rows, args.slot_count, args, spec);
  if (draws(op)) {
    read_draw(given);
  } else {
    read_coin(given);
  }
  args.status = given.status(rows);
  args.valid = static_cast<std::uint8_t*>(given.dense("valid", {kBool}, rows).data);
  read_mask(given, op);
  read_inputs(given, ops::kPreparationInputs, rows, args.slot_count, args, spec);
  read_bans(given);
  read_inputs(given, ops::kHistoryInputs, rows, args.slot_count, args, spec);
  if (given.has("dry_breakers"))
    require_needs(given, "dry_breakers", {.needs = {"dry_multiplier"}});

  const std::optional<std::int64_t> pinned = given.integer("max_top_k");
  if (pinned && *pinned < 0) reject("max_top_k", *pinned, "0 or more");
  spec.k = pinned.value_or(args.top_ks.data != nullptr ? kSmallTopK
                                                       : std::max<std::int64_t>(args.top_k, 0));
}

void Request::read_rows(Arguments& given, Op op, Columns columns) {
  const char* name = op == Op::verify ? "target_logits" : "logits";
  packed_ = op == Op::verify && given.has("row_offsets");
  constexpr Layout kPacked{2, 2, "rows x columns, with row_offsets"};
  logits = op == Op::score ? given.flat_rows(name, kScoreDtypes)
                           : given.rows(name, kScoreDtypes,
                                        packed_            ? kPacked
                                        : op == Op::verify ? kSteps
                                                           : kOneOrMany);
  logits.width = columns.value_or(logits.width);
  spec.dtype = logits.dtype;
  spec.vocab = given.integer("vocab").value_or(logits.width);
  if (spec.vocab > logits.width)
    reject("vocab", spec.vocab, fmt::format("at most the columns of {} ({})", name, logits.width));
  if (!given.has("vocab") && (logits.width < 1 || logits.width > SAMPLING_RT_MAX_VOCAB))
    reject(name, fmt::format("{} columns wide", logits.width), "from 1 to 4194304");

  args.logits = logits.data;
  args.row_stride = logits.stride;
}

void Request::read_batch(Arguments& given, Op op) {
  rows = op == Op::verify ? Extents{logits.leading[0]} : logits.leading;
  if (packed_) {
    const View offsets = given.array("row_offsets", kIntegerDtypes);
    if (offsets.shape.size() != 1 || offsets.size() == 0)
      reject("row_offsets", "empty, or not a list", "a list of batch + 1 integers");
    rows = {offsets.size() - 1};
    args.logits_rows = logits.count;
  } else if (op != Op::verify && given.has("row_indices")) {
    const View indices = given.array("row_indices", kIntegerDtypes);
    if (indices.shape.size() != 1)
      reject("row_indices", fmt::format("of {} axes", indices.shape.size()), "a list of rows");
    rows = {indices.shape[0]};
    args.row_indices = Arguments::per_row("row_indices", indices, rows);
    args.logits_rows = logits.count;
  }
  args.batch = product(rows);
}

void Request::read_slots(Arguments& given) {
  args.slots = given.per_row("slots", kIntegerDtypes, {&args.batch, 1});
  args.slot_count =
      std::max(slots_in(given, ops::kSampleArgsInputs), slots_in(given, ops::kDraftInputs));
  for (const char* name : {"draft_probs", "draft_logits"}) {
    if (given.has(name))
      args.slot_count =
          std::max(args.slot_count, given.rows(name, kScoreDtypes, kSteps).leading[0]);
  }
  if (args.slot_count == 0)
    reject("slots", "set", "None unless a parameter or a list is an array of slots");
}

void Request::read_position(Arguments& given) {
  packed_positions_ = packed_ && logits.count != args.batch && logits.count > 1 &&
                      given.has_array("position") &&
                      given.array("position", kBitsDtypes).size() == logits.count;
  read_inputs(given, ops::kPositionInputs, packed_positions_ ? logits.leading : rows, 0, args,
              spec);
}

void Request::read_bans(Arguments& given) {
  read_inputs(given, ops::kBanInputs, rows, args.slot_count, args, spec);
  if (given.has("bad_words") != given.has("bad_word_offsets"))
    reject("one of bad_words and bad_word_offsets", "None", "given with the other");
  if (given.has("bad_words") && !given.has("output_tokens") && !given.has("history_tokens")) {
    reject("bad_words", "set",
           "None without output_tokens or history_tokens; pass that, even if it is empty");
  }
}

void Request::read_coin(const Arguments& given) {
  const bool tosses = args.xtc_probabilities.data != nullptr ||
                      (args.xtc_probability > 0 && args.xtc_probability < 1);
  if (tosses && !given.has("seed"))
    reject("seed", "None", "that of the draw, since xtc_probability tosses a coin with it");
  if (spec.xtc != 0 || !given.has("xtc_probability")) return;
  // The library refuses what it does not read, but a probability of 0 is as valid as any other.
  args.seed = 0;
  args.seeds = {};
  if (given.has("banned_until")) return;
  args.position = 0;
  args.positions = {};
}

void Request::read_draw(Arguments& given) {
  const std::optional<std::int64_t> version = given.integer("draw_version");
  if (version == 0) reject("draw_version", 0, "1, 2 or None");
  args.draw_version = version.value_or(0);
}

void Request::read_mask(Arguments& given, Op op) {
  const bool has_steps = op == Op::verify && !packed_;
  const Extents& shape = op == Op::verify ? logits.leading : rows;
  const std::int64_t count = product(shape);
  args.bitmask_indices = given.per_row("bitmask_indices", kIntegerDtypes, shape);
  if (!given.has("bitmask")) return;
  spec.bitmask = 1;
  constexpr Layout kByNode{1, 3, "one mask, or one for each node"};
  Rows mask = op == Op::score
                  ? given.flat_rows("bitmask", kWordDtypes)
                  : given.rows("bitmask", kWordDtypes, has_steps ? kByNode : kOneOrMany);
  if (has_steps && mask.leading.size() == 2) {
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
  } else if (mask.count != count && mask.count != 1) {
    reject("bitmask", fmt::format("of {} rows", mask.count),
           fmt::format("of {}, or of one for all, without bitmask_indices", count));
  }
}

void Request::use_tokens(const Output& tokens) {
  args.token_row_stride = tokens.row_stride;
  args.tokens = tokens.data;
  args.token_dtype = tokens.dtype;
}

void Request::read_report(Arguments& given, const Extents& described, const Extents& chosen,
                          bool writable) {
  const auto floats = [&](const char* name, const Extents& shape) {
    return static_cast<float*>(given.dense(name, {SAMPLING_RT_F32}, shape, writable).data);
  };
  const auto ids = [&](const char* name, const Extents& shape) {
    return given.dense(name, {args.token_dtype}, shape, writable).data;
  };
  const auto narrowed = [](std::int64_t count) {
    return static_cast<std::int32_t>(std::clamp<std::int64_t>(count, -1, INT32_MAX));
  };
  if (given.has("kept_bitmask")) {
    spec.kept = 1;
    const Extents words = extended(described, divide_up<std::int64_t>(spec.vocab, 32));
    args.kept_bitmask =
        static_cast<std::uint32_t*>(given.dense("kept_bitmask", kWordDtypes, words, writable).data);
  }
  if (const std::optional<std::int64_t> width = given.integer("kept")) {
    spec.kept = 1;
    args.kept_count = ids("kept_count", described);
    args.kept_width = narrowed(*width);
    void* const listed = ids("kept_ids", extended(described, *width));
    if (*width != 0) args.kept_ids = listed;
  }

  const std::optional<std::int64_t> count = given.integer("logprobs");
  if (!count) {
    if (given.has("logprobs_mode")) reject("logprobs_mode", "set", "None without logprobs");
    if (given.flag("rank_counts_ties").value_or(false))
      reject("rank_counts_ties", "set", "False without logprobs");
    return;
  }
  spec.logprobs =
      SAMPLING_RT_LOGPROBS_RAW + given.choice("logprobs_mode", {"raw", "processed", "scaled"});
  args.rank_counts_ties = given.flag("rank_counts_ties").value_or(false) ? 1 : 0;
  args.logprob = floats("logprob", chosen);
  args.rank = ids("rank", chosen);
  args.entropy = floats("entropy", described);
  if (given.has("entropy")) spec.entropy = 1;
  if (*count == 0) return given.excuse({"top_ids", "top_logprobs"});  // They have no columns.
  const Extents top = extended(described, *count);
  args.top_ids = ids("top_ids", top);
  args.top_logprobs = floats("top_logprobs", top);
  args.top_count = narrowed(*count);
}

Keywords SampleRequest::keywords() {
  return Request::keywords(Op::sample).add(takes::kInteger, {"draws"});
}

SampleRequest::SampleRequest(Arguments& given, bool writable, Columns columns)
    : Request(given, Op::sample, columns) {
  args.draws = given.integer("draws").value_or(1);
  const Extents shape = given.has("draws") ? extended(rows, args.draws) : rows;
  use_tokens(given.spaced(writable ? "out" : "tokens", kIntegerDtypes, rows, args.draws, writable));
  read_report(given, shape, shape, writable);
}

Keywords ScoreRequest::keywords() {
  return Request::keywords(Op::score)
      .add(takes::kArray, {"tokens", "logprob_gradient", "entropy_gradient"})
      .add(takes::kOutput, {"gradient"});
}

ScoreRequest::ScoreRequest(Arguments& given, Columns columns) : Request(given, Op::score, columns) {
  const View tokens = given.array("tokens", kIntegerDtypes);
  const bool several = tokens.shape.size() > rows.size();
  const std::int64_t width = several ? tokens.shape.back() : 1;
  if (width > SAMPLING_RT_MAX_SCORED)
    reject("tokens", fmt::format("{} wide", width), "at most 128");
  const Output spaced = given.spaced("tokens", kIntegerDtypes, rows, width, false);
  scored.tokens = {spaced.data, spaced.dtype, static_cast<std::int32_t>(width), spaced.row_stride};
  args.token_dtype = tokens.dtype;
  const Extents chosen = several ? extended(rows, width) : rows;
  read_report(given, rows, chosen, true);
  if (given.has("logprob_gradient")) read_gradient(given, chosen);
}

void ScoreRequest::read_gradient(Arguments& given, const Extents& chosen) {
  const auto floats = [&](const char* name, const Extents& shape) {
    return static_cast<const float*>(given.dense(name, {SAMPLING_RT_F32}, shape, false).data);
  };
  const Output gradient = given.spaced("gradient", {spec.dtype}, rows, logits.width);
  scored.gradient = gradient.data;
  scored.gradient_row_stride = gradient.row_stride;
  scored.logprob_gradient = floats("logprob_gradient", chosen);
  scored.entropy_gradient = floats("entropy_gradient", rows);
  spec.gradient = 1;
  if (given.has("entropy_gradient")) spec.entropy = 1;
}

}  // namespace srt::python
