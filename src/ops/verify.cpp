#include "ops/verify.hpp"

#include <algorithm>

#include "cpu/verify.hpp"
#include "ops/distribution.hpp"
#include "ops/plan.hpp"

namespace srt::ops {
namespace {

void convert_tree(const VerifyArgs& args, VerifyParams& params) {
  const auto require_width = [&](std::string_view field, const sampling_rt_lists& lists,
                                 u32 width) {
    if (lists.width == std::int64_t{width}) return;
    reject(field, fmt::format("{} wide", lists.width),
           fmt::format("{} wide for {} nodes", width, params.nodes));
  };
  const bool links = args.first_children.width != 0 || args.next_siblings.width != 0;
  params.form = links                     ? TreeForm::links
                : args.parents.width != 0 ? TreeForm::parents
                                          : TreeForm::chain;
  if (links) {
    refuse_unread("parents", args.parents.width != 0, "with first_children or next_siblings");
    require_width("first_children", args.first_children, params.nodes);
    require_width("next_siblings", args.next_siblings, params.nodes);
  } else if (params.form == TreeForm::parents) {
    require_width("parents", args.parents, params.nodes);
  } else if (params.nodes > kMostChainDrafts + 1) {
    reject("draft_tokens", fmt::format("a chain of {}", params.nodes - 1), "at most 16 long");
  }
  require_width("draft_tokens", args.draft_tokens,
                params.form == TreeForm::chain ? params.nodes - 1 : params.nodes);
  convert_inputs(kTreeInputs, args, params.batch, params);
}

/// Requests may interleave, as when the rows are kept step by step.
u64 request_stride_of(std::string_view field, std::int64_t stride, u32 batch, u64 dense,
                      u32 vocab) {
  return stride == SAMPLING_RT_DENSE ? dense : stride_of(field, stride, batch, "the vocab", vocab);
}

void check_draft_values(const Spec& spec, const VerifyParams& params) {
  if (!spec.uses_rejection()) {
    if (params.draft_values != nullptr)
      reject("draft_values", "set", "null unless the rule is rejection");
  } else if (params.form != TreeForm::chain) {
    reject("rule", "rejection", "target_only or match for a tree");
  }
  if (params.draft_normalized && !(spec.uses_rejection() && spec.draft == Values::probs))
    reject("draft_normalized", "set", "off without draft probabilities");
  if (spec.draft == Values::logits) return;
  for_each_row(kDraftInputs, [&](const auto& input) {
    refuse_unread(input.name, is_on(input, params.draft_stages, spec.vocab),
                  "with no draft logits");
  });
}

/// Nodes that are verified in parallel are wasted if they lie past a rejection.
u32 plan_parallel_nodes(const VerifyParams& params, Capacity capacity) {
  // Tuned on an H200. Beyond this many, the nodes after a rejection waste more than the walk does.
  constexpr u32 kWaves = 3;
  const u32 nodes =
      std::min(params.nodes, kWaves * capacity.multiprocessors / std::max(params.batch, 1U));
  return nodes > 1 ? nodes : 0;
}

}  // namespace

Verify::Verify(const Spec& spec, const sampling_rt_sample_args& target,
               const sampling_rt_verify_args& args)
    : route(route_of(target)), schedule(args.schedule) {
  refuse_unread("draws", target.draws != 1, "by verify");
  refuse_unread("token_row_stride", target.token_row_stride != SAMPLING_RT_DENSE, "by verify");
  refuse_unread("row_indices", target.row_indices.data != nullptr, "by verify");
  if (args.schedule < SAMPLING_RT_SCHEDULE_AUTO || args.schedule > SAMPLING_RT_SCHEDULE_AT_ONCE)
    reject("schedule", args.schedule, "a SAMPLING_RT_SCHEDULE_* value");
  params.nodes = count_of("nodes", args.nodes, kMostNodes);
  convert_distribution(spec, target, params, params.nodes);
  convert_draw(spec, target, params);
  params.token_stride = params.nodes;
  convert_tree(args, params);
  params.request_stride = request_stride_of("request_stride", args.request_stride, params.batch,
                                            params.nodes * params.row_stride, spec.vocab);
  params.draft_values = args.draft_values;
  params.draft_normalized = flag("draft_normalized", args.draft_normalized);
  params.draft_row_stride = stride_of("draft_row_stride", args.draft_row_stride,
                                      params.batch * params.nodes, "the vocab", spec.vocab);
  params.draft_request_stride =
      request_stride_of("draft_request_stride", args.draft_request_stride, params.batch,
                        (params.nodes - 1) * params.draft_row_stride, spec.vocab);
  convert_inputs(kDraftInputs, args, params.slots, params.draft_stages);
  params.draft_stages.exact_top_k = params.exact_top_k;
  params.threshold_single = args.threshold_single;
  params.threshold_acc = args.threshold_acc;
  params.accepted = {args.accepted, flag("adds_to_accepted", args.adds_to_accepted)};
  params.agreed = {args.agreed, flag("adds_to_agreed", args.adds_to_agreed)};
  params.path = args.path;
}

Arrays Verify::target_and_tree(const Spec& spec) {
  const Extent logits{size_of(spec.dtype), params.target_offset(0, params.nodes - 1) + spec.vocab,
                      params.batch, params.request_stride};
  Arrays arrays;
  check_distribution(spec, params, logits, arrays, params.nodes);
  check_draw(spec, params, params.nodes, arrays);
  check_inputs(kTreeInputs, spec, params.batch, params.batch, params, arrays);
  return arrays;
}

Arrays Verify::arrays(const Spec& spec) {
  Arrays arrays = target_and_tree(spec);
  check_inputs(kDraftInputs, spec, params.slots, params.batch, params.draft_stages, arrays);
  check_draft_values(spec, params);
  for (const auto& [field, threshold] : {std::pair{"threshold_single", params.threshold_single},
                                         {"threshold_acc", params.threshold_acc}}) {
    require_within(field, threshold, kFractions);
    if (threshold < 1 && spec.rule != Rule::target_only)
      reject(field, threshold, "1 unless the rule is target_only");
  }
  if (params.agreed.data != nullptr && params.form != TreeForm::chain)
    reject("agreed", "set", "null for a tree");

  const u32 batch = params.batch;
  if (spec.uses_rejection() && params.nodes > 1) {
    arrays.add(
        "draft_values", params.draft_values,
        {size_of(spec.dtype_of_draft()), params.draft_offset(0, params.nodes - 2) + spec.vocab,
         batch, params.draft_request_stride},
        Need::required);
  }
  for (const auto& [name, counter] :
       {std::pair{"accepted", &params.accepted}, {"agreed", &params.agreed}}) {
    arrays.add(name, counter->data, {params.id_bytes(), batch},
               counter->adds ? Need::required : Need::optional);
  }
  arrays.add("path", params.path, {params.id_bytes(), u64{batch} * params.nodes});
  return arrays;
}

void Verify::run_on_cpu(const Spec& spec) const { cpu::verify(spec, params); }

void Verify::launch(const Spec& spec, const OnGpu& gpu, CUstream stream) {
  params.parallel_nodes = schedule == SAMPLING_RT_SCHEDULE_AUTO
                              ? plan_parallel_nodes(params, gpu.capacity)
                          : schedule == SAMPLING_RT_SCHEDULE_AT_ONCE ? params.nodes
                                                                     : 0;
  params.is_parallel_launch = true;
  launch_rows(spec, gpu, params.batch * params.parallel_nodes, route, stream, params);
  params.is_parallel_launch = false;
  if (params.parallel_nodes == params.nodes) route.blocks_per_row = 1;
  launch_rows(spec, gpu, params.batch, route, stream, params);
}

}  // namespace srt::ops
