#include "ops/distribution.hpp"

namespace srt::ops {
namespace {

/// Narrows a table that has an element for every `tokens_each` tokens to what is read of it.
void fit_to_vocab(std::string_view field, Table& table, u32 tokens_each, u32 vocab) {
  const u32 whole = divide_up(vocab, tokens_each);
  const bool packed = tokens_each > 1;
  const auto refuse_width = [&](std::string_view reason) {
    reject(field, fmt::format("{} {}wide", table.width, packed ? "words " : ""),
           fmt::format("{}, for a vocab of {}{}", whole, vocab, reason));
  };
  if (u64{table.width} * tokens_each * 50 < u64{vocab} * 49) {
    refuse_width(
        ", or at most 2% less. If the last columns of the logits are padding, leave them "
        "out of the spec's vocab (in Python, with vocab=)");
  }
  if (packed && table.width > whole && table.width >= vocab / 2)
    refuse_width(". It seems to have a word for each token; pack 32 tokens into each word");
  if (packed && table.wide)
    reject(fmt::format("{}.dtype", field), int{SAMPLING_RT_I64}, "SAMPLING_RT_I32");
  table.width = lesser(table.width, whole);
}

bool is_given(const sampling_rt_lists& lists) { return lists.data != nullptr || lists.width != 0; }

/// A history is a list of tokens, or has an element for every few tokens of the vocabulary.
void convert_dense_history(const Spec& spec, const SampleArgs& args, PreparationParams& params) {
  if (is_given(args.prompt_bitmask)) {
    refuse_unread("prompt_tokens", params.prompt.width != 0, "with prompt_bitmask");
    refuse_unread("prompt_lengths", args.prompt_lengths.data != nullptr, "with prompt_bitmask");
    fit_to_vocab("prompt_bitmask", params.prompt_mask, 32, spec.vocab);
  }
  if (is_given(args.output_counts)) {
    refuse_unread("output_tokens", params.output.width != 0, "with output_counts");
    refuse_unread("output_lengths", args.output_lengths.data != nullptr, "with output_counts");
    fit_to_vocab("output_counts", params.output_counts, 1, spec.vocab);
  }
}

/// One list may hold the prompt and then the output.
void check_joined_history(const SampleArgs& args) {
  if (!is_given(args.history_tokens)) {
    refuse_unread("history_lengths", args.history_lengths.data != nullptr,
                  "without history_tokens");
    return;
  }
  for (const auto& [field, given] : {std::pair{"prompt_tokens", is_given(args.prompt_tokens)},
                                     {"output_tokens", is_given(args.output_tokens)},
                                     {"output_lengths", args.output_lengths.data != nullptr},
                                     {"prompt_bitmask", is_given(args.prompt_bitmask)},
                                     {"output_counts", is_given(args.output_counts)}})
    refuse_unread(field, given, "with history_tokens");
  if (args.prompt_lengths.data == nullptr && args.batch > 0)
    reject("prompt_lengths", "absent", "given with history_tokens, to say where the output starts");
}

void check_bad_words(const Spec& spec, const SampleArgs& args) {
  if (!is_given(args.bad_word_offsets)) {
    refuse_unread("bad_words", is_given(args.bad_words), "without bad_word_offsets");
    refuse_unread("bad_word_counts", args.bad_word_counts.data != nullptr,
                  "without bad_word_offsets");
    return;
  }
  require_feature(spec, "bad_word_offsets", &Spec::bans);
  if (!spec.penalties)
    reject("the spec's penalties", "off", "on for bad_words, which read the output's tokens");
  if (is_given(args.output_counts)) {
    reject("output_counts", "set",
           "replaced by output_tokens or history_tokens for bad_words, which need their order");
  }
}

void check_ordered_history(const Spec& spec, const SampleArgs& args, const HistoryParams& params) {
  if (!is_given(args.prompt_bitmask) && !is_given(args.output_counts)) return;
  if (const char* name = first_on(kHistoryInputs, params, spec.vocab)) {
    reject(is_given(args.output_counts) ? "output_counts" : "prompt_bitmask", "set",
           fmt::format("replaced by a list of tokens for {}, which needs their order", name));
  }
}

/// By default each of `rows` has a mask of its own.
void convert_mask(const Spec& spec, const SampleArgs& args, u32 rows, PreparationParams& params) {
  const bool indexed = args.bitmask_indices.data != nullptr;
  const bool masked = is_given(args.bitmask);
  refuse_unread("bitmask_indices", indexed && !masked, "without a bitmask");
  refuse_unread("bitmask_rows", args.bitmask_rows != 0 && !indexed && rows > 0,
                "without bitmask_indices");
  params.mask_rows = indexed ? count_of("bitmask_rows", args.bitmask_rows, kLargestInt32) : rows;
  params.mask = table_of("bitmask", args.bitmask, params.mask_rows);
  if (masked) fit_to_vocab("bitmask", params.mask, 32, spec.vocab);
  params.mask_index = parameter_of<IntegerParameter>("bitmask_indices", 0, args.bitmask_indices);
}

void convert_slots(const SampleArgs& args, DistributionParams& params) {
  const bool given = args.slots.data != nullptr;
  refuse_unread("slot_count", args.slot_count != 0 && !given && args.batch > 0, "without slots");
  params.slot_index = parameter_of<IntegerParameter>("slots", 0, args.slots);
  params.slots = given ? count_of("slot_count", args.slot_count, kLargestInt32) : params.batch;
}

}  // namespace

void convert_distribution(const Spec& spec, const SampleArgs& args, DistributionParams& params,
                          Steps steps) {
  params.exact_top_k = flag("exact_top_k", args.exact_top_k);
  params.logits = args.logits;
  params.status = args.status;
  params.valid = args.valid;
  params.batch = batch_of(args.batch);
  if (args.batch * steps.each > kMostOutputs)
    reject("batch", args.batch, "at most (2^27 - 1) / nodes");
  params.row_index = parameter_of<IntegerParameter>("row_indices", 0, args.row_indices);
  const bool counted = args.row_indices.data != nullptr || (steps.packed && args.logits_rows != 0);
  refuse_unread("logits_rows", args.logits_rows != 0 && !counted && args.batch > 0,
                "without row_indices or row_offsets");
  params.logits_rows = counted || (steps.packed && args.batch > 0)
                           ? count_of("logits_rows", args.logits_rows, kLargestInt32)
                           : params.batch;
  params.row_stride =
      stride_of("row_stride", args.row_stride, std::max(params.logits_rows, steps.total(params)),
                "the vocab", spec.vocab);
  convert_slots(args, params);
  convert_inputs(kStageInputs, args, params.slots, params);
  convert_inputs(kExtraStageInputs, args, params.slots, params.extra);

  PreparationParams& preparation = params.preparation;
  convert_mask(spec, args, steps.total(params), preparation);
  convert_inputs(kPreparationInputs, args, params.slots, preparation);
  convert_dense_history(spec, args, preparation);
  check_joined_history(args);
  if (preparation.bias_values.width != preparation.bias_ids.width) {
    reject("bias_values.width", preparation.bias_values.width,
           fmt::format("that of bias_ids ({})", preparation.bias_ids.width));
  }
  convert_inputs(kBanInputs, args, params.slots, params.bans);
  convert_inputs(kPositionInputs, args, params.batch, params);
  check_bad_words(spec, args);
  convert_inputs(kHistoryInputs, args, params.slots, params.history);
  check_ordered_history(spec, args, params.history);
  params.one_seed = args.seeds.data == nullptr || args.seeds.single == SAMPLING_RT_SINGLE;
  convert_inputs(kDrawInputs, args, params.slots, params);
}

void check_distribution(const Spec& spec, DistributionParams& params, Extent logits, Arrays& arrays,
                        Steps steps) {
  const u32 batch = params.batch;
  arrays.add("logits", params.logits, logits, batch == 0 ? Need::optional : Need::required);
  check_inputs(kStageInputs, spec, params.slots, batch, params, arrays);
  check_inputs(kExtraStageInputs, spec, params.slots, batch, params.extra, arrays);
  check_inputs(kDrawInputs, spec, params.slots, batch, params, arrays);
  arrays.add("row_indices", params.row_index, batch);
  arrays.add("slots", params.slot_index, batch);
  arrays.add("status", params.status, {sizeof(u32), batch});
  arrays.add("valid", params.valid, {1, batch});

  PreparationParams& preparation = params.preparation;
  if (preparation.mask.width != 0) require_feature(spec, "bitmask", &Spec::bitmask);
  arrays.add("bitmask", preparation.mask, preparation.mask_rows);
  arrays.add("bitmask_indices", preparation.mask_index, steps.total(params));
  check_inputs(kPreparationInputs, spec, params.slots, batch, preparation, arrays);
  check_inputs(kBanInputs, spec, params.slots, batch, params.bans, arrays);
  check_inputs(kHistoryInputs, spec, params.slots, batch, params.history, arrays);
  check_inputs(kPositionInputs, spec, params.slots,
               steps.have_positions ? steps.total(params) : batch, params, arrays);
}

Extent logits_extent(const Spec& spec, const DistributionParams& params) {
  return {size_of(spec.dtype), spec.vocab, params.logits_rows, params.row_stride};
}

}  // namespace srt::ops
