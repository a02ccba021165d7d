// The calls that take sampling_rt_sample_args.
#include "api/calls.hpp"
#include "api/fields.hpp"

namespace srt::api {
namespace {

/// Each row of the batch has `steps` masks.
PreparationParams preparation_params(const Spec& spec, const sampling_rt_sample_args& args,
                                     u32 batch, u32 steps) {
  const bool indexed = args.bitmask_indices.data != nullptr;
  const bool masked = args.bitmask.data != nullptr || args.bitmask.width != 0;
  refuse_unread("bitmask_indices", indexed && !masked, "without a bitmask");
  refuse_unread("bitmask_rows", args.bitmask_rows != 0 && !indexed && batch > 0,
                "without bitmask_indices");
  const u32 mask_rows =
      indexed ? count_of("bitmask_rows", args.bitmask_rows, kLargestInt32) : batch * steps;
  const PreparationParams params{
      .mask = table_of("bitmask", args.bitmask, mask_rows),
      .mask_rows = mask_rows,
      .mask_index = parameter_of<IntegerParameter>("bitmask_indices", 0, args.bitmask_indices),
      .bias_ids = table_of("bias_ids", args.bias_ids, batch),
      .bias_values = table_of("bias_values", args.bias_values, batch, Elements::reals),
      .prompt = table_of("prompt_tokens", args.prompt_tokens, batch),
      .output = table_of("output_tokens", args.output_tokens, batch),
      .repetition = parameter_of<RealParameter>("repetition_penalties", args.repetition_penalty,
                                                args.repetition_penalties),
      .frequency = parameter_of<RealParameter>("frequency_penalties", args.frequency_penalty,
                                               args.frequency_penalties),
      .presence = parameter_of<RealParameter>("presence_penalties", args.presence_penalty,
                                              args.presence_penalties)};
  if (masked) {
    const u32 words = divide_up(spec.vocab, 32U);
    if (params.mask.width < words)
      reject("bitmask", fmt::format("{} words wide", params.mask.width),
             fmt::format("at least {}, for the vocab", words));
    if (params.mask.wide) reject("bitmask.dtype", args.bitmask.dtype, "SAMPLING_RT_I32");
  }
  if (params.bias_values.width != params.bias_ids.width)
    reject("bias_values.width", params.bias_values.width,
           fmt::format("that of bias_ids ({})", params.bias_ids.width));
  if (params.output.width > kMostOutputTokens)
    reject("output_tokens", fmt::format("{} wide", params.output.width), "at most 262000");
  return params;
}

void fill_distribution(DistributionParams& params, const Spec& spec,
                       const sampling_rt_sample_args& args, u32 steps = 1) {
  params.temperature =
      parameter_of<RealParameter>("temperatures", args.temperature, args.temperatures);
  params.top_k = parameter_of<IntegerParameter>("top_ks", args.top_k, args.top_ks);
  params.top_p = parameter_of<RealParameter>("top_ps", args.top_p, args.top_ps);
  params.min_p = parameter_of<RealParameter>("min_ps", args.min_p, args.min_ps);
  params.logits = args.logits;
  params.status = args.status;
  params.valid = args.valid;
  params.batch = batch_of(args.batch);
  if (args.batch * steps > ops::kMostOutputs)
    reject("batch", args.batch, "at most (2^27 - 1) / nodes");
  params.row_index = parameter_of<IntegerParameter>("row_indices", 0, args.row_indices);
  const bool indexed = args.row_indices.data != nullptr;
  refuse_unread("logits_rows", args.logits_rows != 0 && !indexed && args.batch > 0,
                "without row_indices");
  params.logits_rows =
      indexed ? count_of("logits_rows", args.logits_rows, kLargestInt32) : params.batch;
  params.row_stride =
      stride_of("row_stride", args.row_stride, params.logits_rows * steps, "the vocab", spec.vocab);
  params.preparation = preparation_params(spec, args, params.batch, steps);
}

void fill_draw(SampleParams& params, const sampling_rt_sample_args& args) {
  if (args.draws < 1 || args.draws > ops::kMostOutputs ||
      args.batch * args.draws > ops::kMostOutputs) {
    reject("draws", args.draws, "at least 1, with batch * draws at most 2^27 - 1");
  }
  if (args.top_count < 0 || args.top_count > std::int32_t{kMostTopLogprobs})
    reject("top_count", args.top_count, "from 0 to 32");
  params.tokens = args.tokens;
  params.draws = static_cast<u32>(args.draws);
  params.wide_tokens = is_wide("token_dtype", args.token_dtype);
  params.seed = parameter_of<IntegerParameter>("seeds", args.seed, args.seeds);
  params.position = parameter_of<IntegerParameter>("positions", args.position, args.positions);
  params.logprobs = {args.logprob, args.rank, args.top_ids, args.top_logprobs,
                     static_cast<u32>(args.top_count)};
}

void refuse_draw(const sampling_rt_sample_args& args) {
  const auto refuse = [](std::string_view field, bool is_set) {
    refuse_unread(field, is_set, "by filter");
  };
  refuse("tokens", args.tokens != nullptr || args.token_dtype != SAMPLING_RT_I32);
  refuse("draws", args.draws != 1);
  refuse("seed", args.seed != 0 || args.seeds.data != nullptr);
  refuse("position", args.position != 0 || args.positions.data != nullptr);
  refuse("an output for logprobs", args.logprob != nullptr || args.rank != nullptr ||
                                       args.top_ids != nullptr || args.top_logprobs != nullptr ||
                                       args.top_count != 0);
}

void fill_tree(VerifyParams& params, const sampling_rt_verify_args& args) {
  const auto table = [&](std::string_view field, const sampling_rt_lists& lists, u32 width) {
    if (lists.width != std::int64_t{width})
      reject(field, fmt::format("{} wide", lists.width),
             fmt::format("{} wide for {} nodes", width, params.nodes));
    return table_of(field, lists, params.batch);
  };
  const bool links = args.first_children.width != 0 || args.next_siblings.width != 0;
  params.form = links                     ? TreeForm::links
                : args.parents.width != 0 ? TreeForm::parents
                                          : TreeForm::chain;
  if (links) {
    refuse_unread("parents", args.parents.width != 0, "with first_children or next_siblings");
    params.first_children = table("first_children", args.first_children, params.nodes);
    params.next_siblings = table("next_siblings", args.next_siblings, params.nodes);
  } else if (params.form == TreeForm::parents) {
    params.parents = table("parents", args.parents, params.nodes);
  } else if (params.nodes > kMostChainDrafts + 1) {
    reject("draft_tokens", fmt::format("a chain of {}", params.nodes - 1), "at most 16 long");
  }
  params.drafts = table("draft_tokens", args.draft_tokens,
                        params.form == TreeForm::chain ? params.nodes - 1 : params.nodes);
}

/// Requests may interleave, as when the rows are kept step by step.
u64 request_stride_of(std::string_view field, std::int64_t stride, u32 batch, u64 dense,
                      u32 vocab) {
  return stride == SAMPLING_RT_DENSE ? dense : stride_of(field, stride, batch, "the vocab", vocab);
}

}  // namespace

ops::SampleCall call_of(const Spec& spec, const sampling_rt_sample_args* given) {
  const sampling_rt_sample_args args = read(given);
  check_op(spec, Op::sample);
  ops::SampleCall call{{}, route_of(args)};
  fill_distribution(call.params, spec, args);
  fill_draw(call.params, args);
  return call;
}

ops::FilterCall call_of(const Spec& spec, const sampling_rt_sample_args* sampling,
                        const sampling_rt_filter_args* given) {
  const sampling_rt_sample_args rows = read(sampling);
  const sampling_rt_filter_args args = read(given);
  check_op(spec, Op::filter);
  refuse_draw(rows);
  ops::FilterCall call{{}, route_of(rows)};
  FilterParams& params = call.params;
  fill_distribution(params, spec, rows);
  const Dtype dtype = logits_dtype("out_dtype", args.out_dtype);
  if (dtype != Dtype::f32 && dtype != spec.dtype)
    reject("out_dtype", name_of(dtype), "f32, or the dtype of the logits");
  if (args.out_row_stride == 0) reject("out_row_stride", 0, "at least the vocab");
  params.out = args.out;
  params.out_stride =
      stride_of("out_row_stride", args.out_row_stride, params.batch, "the vocab", spec.vocab);
  params.f32_out = dtype == Dtype::f32;
  return call;
}

ops::VerifyCall call_of(const Spec& spec, const sampling_rt_sample_args* target,
                        const sampling_rt_verify_args* given) {
  const sampling_rt_sample_args rows = read(target);
  const sampling_rt_verify_args args = read(given);
  check_op(spec, Op::verify);
  refuse_unread("draws", rows.draws != 1, "by verify");
  refuse_unread("row_indices", rows.row_indices.data != nullptr, "by verify");
  if (args.schedule < SAMPLING_RT_SCHEDULE_AUTO || args.schedule > SAMPLING_RT_SCHEDULE_AT_ONCE)
    reject("schedule", args.schedule, "a SAMPLING_RT_SCHEDULE_* value");
  static_assert(static_cast<int>(ops::Schedule::at_once) == SAMPLING_RT_SCHEDULE_AT_ONCE);
  ops::VerifyCall call{{}, route_of(rows), static_cast<ops::Schedule>(args.schedule)};
  VerifyParams& params = call.params;
  params.nodes = count_of("nodes", args.nodes, kMostNodes);
  fill_distribution(params, spec, rows, params.nodes);
  fill_draw(params, rows);
  fill_tree(params, args);
  params.request_stride = request_stride_of("request_stride", args.request_stride, params.batch,
                                            params.nodes * params.row_stride, spec.vocab);
  params.draft_values = args.draft_values;
  params.draft_normalized = flag("draft_normalized", args.draft_normalized);
  params.draft_row_stride = stride_of("draft_row_stride", args.draft_row_stride,
                                      params.batch * params.nodes, "the vocab", spec.vocab);
  params.draft_request_stride =
      request_stride_of("draft_request_stride", args.draft_request_stride, params.batch,
                        (params.nodes - 1) * params.draft_row_stride, spec.vocab);
  params.draft_stages = {
      parameter_of<RealParameter>("draft_temperatures", args.draft_temperature,
                                  args.draft_temperatures),
      parameter_of<IntegerParameter>("draft_top_ks", args.draft_top_k, args.draft_top_ks),
      parameter_of<RealParameter>("draft_top_ps", args.draft_top_p, args.draft_top_ps),
      parameter_of<RealParameter>("draft_min_ps", args.draft_min_p, args.draft_min_ps)};
  params.threshold_single = args.threshold_single;
  params.threshold_acc = args.threshold_acc;
  params.accepted = {args.accepted, flag("adds_to_accepted", args.adds_to_accepted)};
  params.agreed = {args.agreed, flag("adds_to_agreed", args.adds_to_agreed)};
  params.path = args.path;
  return call;
}

}  // namespace srt::api
