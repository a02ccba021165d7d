#include "ops/verify.hpp"

#include <algorithm>

#include "cpu/verify.hpp"
#include "ops/distribution.hpp"
#include "ops/outputs.hpp"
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
    reject("draft_tokens", fmt::format("a chain of {}", params.nodes - 1), "at most 64 long");
  }
  if (params.packing == DraftPacking::none) {
    require_width("draft_tokens", args.draft_tokens,
                  params.form == TreeForm::chain ? params.nodes - 1 : params.nodes);
  }
  convert_inputs(kTreeInputs, args, params.batch, params);
  if (params.packing != DraftPacking::none) params.drafts.row_stride = 0;
}

DraftPacking packing_of(const SampleArgs& target, const VerifyArgs& args) {
  if (!flag("packed_drafts", args.packed_drafts)) return DraftPacking::none;
  const std::int64_t width = args.draft_tokens.width;
  if (width == target.logits_rows) return DraftPacking::with_roots;
  if (width != target.logits_rows - target.batch && target.batch > 0) {
    reject("draft_tokens", fmt::format("{} long", width),
           fmt::format("of an id for each row ({}), or for each that is not a root ({})",
                       target.logits_rows, target.logits_rows - target.batch));
  }
  return DraftPacking::without_roots;
}

void convert_packing(const SampleArgs& target, const VerifyArgs& args, VerifyParams& params) {
  params.row_offsets = parameter_of<IntegerParameter>("row_offsets", 0, args.row_offsets);
  params.positions_by_node = flag("packed_positions", args.packed_positions);
  if (!params.is_packed()) {
    refuse_unread("packed_drafts", args.packed_drafts != 0, "without row_offsets");
    refuse_unread("packed_positions", params.positions_by_node, "without row_offsets");
    return;
  }
  refuse_unread("request_stride", args.request_stride != SAMPLING_RT_DENSE, "with row_offsets");
  refuse_unread("packed_positions", params.positions_by_node && target.positions.data == nullptr,
                "without positions");
  if (!params.row_offsets.per_row && target.batch > 0)
    reject("row_offsets", "one element", "batch + 1 elements");
  params.packing = packing_of(target, args);
}

Steps steps_of(const VerifyParams& params) {
  return {params.nodes, params.is_packed(), params.positions_by_node};
}

/// Requests may interleave, as when the rows are kept step by step.
u64 request_stride_of(std::string_view field, std::int64_t stride, u32 batch, u64 dense,
                      u32 vocab) {
  return stride == SAMPLING_RT_DENSE ? dense : stride_of(field, stride, batch, "the vocab", vocab);
}

void check_draft_values(const Spec& spec, const VerifyParams& params) {
  if (!spec.weighs_drafts()) {
    if (params.draft_values != nullptr)
      reject("draft_values", "set", "null unless the rule is rejection or block");
  } else if (params.form != TreeForm::chain) {
    reject("rule", name_of(spec.rule), "target_only or match for a tree");
  }
  if (params.draft_normalized && !(spec.weighs_drafts() && spec.draft == Values::probs))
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
  convert_packing(target, args, params);
  convert_distribution(spec, target, params, steps_of(params));
  convert_draw(spec, target, params);
  params.token_stride = params.nodes;
  convert_tree(args, params);
  params.request_stride = request_stride_of("request_stride", args.request_stride, params.batch,
                                            params.nodes * params.row_stride, spec.vocab);
  params.draft_values = args.draft_values;
  params.draft_normalized = flag("draft_normalized", args.draft_normalized);
  const u32 draft_vocab = spec.vocab_of_draft();
  params.draft_row_stride =
      stride_of("draft_row_stride", args.draft_row_stride,
                static_cast<u32>(std::min<u64>(u64{params.slots} * params.nodes, ~0U)), "the vocab",
                draft_vocab);
  params.draft_request_stride =
      request_stride_of("draft_request_stride", args.draft_request_stride, params.slots,
                        (params.nodes - 1) * params.draft_row_stride, draft_vocab);
  convert_inputs(kDraftInputs, args, params.slots, params.draft_stages);
  params.draft_stages.exact_top_k = params.exact_top_k;
  params.threshold_single = args.threshold_single;
  params.threshold_acc = args.threshold_acc;
  params.accepted = {args.accepted, flag("adds_to_accepted", args.adds_to_accepted)};
  params.agreed = {args.agreed, flag("adds_to_agreed", args.adds_to_agreed)};
  params.path = args.path;
}

Arrays Verify::target_and_tree(const Spec& spec) {
  const Extent logits =
      params.is_packed()
          ? logits_extent(spec, params)
          : Extent{size_of(spec.dtype), (params.nodes - 1) * params.row_stride + spec.vocab,
                   params.batch, params.request_stride};
  Arrays arrays;
  check_distribution(spec, params, logits, arrays, steps_of(params));
  arrays.add("row_offsets", params.row_offsets, params.batch + 1);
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
  if (params.agreed.data != nullptr && spec.rule == Rule::block)
    reject("agreed", "set", "null under the rule block, which judges no draft alone");

  const u32 batch = params.batch;
  if (spec.weighs_drafts() && params.nodes > 1) {
    arrays.add("draft_values", params.draft_values,
               {size_of(spec.dtype_of_draft()),
                (params.nodes - 2) * params.draft_row_stride + spec.vocab_of_draft(),
                batch == 0 ? 0 : params.slots, params.draft_request_stride},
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

void Verify::run_on_cpu(const Spec& spec, const cpu::Settings& settings) const {
  cpu::verify(spec, params, settings);
}

void Verify::launch(const Spec& spec, const OnGpu& gpu, CUstream stream) {
  params.parallel_nodes = schedule == SAMPLING_RT_SCHEDULE_AUTO
                              ? plan_parallel_nodes(params, gpu.capacity)
                          : schedule == SAMPLING_RT_SCHEDULE_AT_ONCE ? params.nodes
                                                                     : 0;
  const auto launch_pass = [&](Pass pass, u32 each, Route own) {
    params.pass = pass;
    launch_rows(spec, gpu, params.batch * each, own, stream, params);
  };
  // With every verdict there, only block verification has rows left to read.
  const bool light = params.parallel_nodes == params.nodes && spec.rule != Rule::block;
  launch_pass(Pass::parallel, params.parallel_nodes, route);
  launch_pass(Pass::walk, 1, light ? Route{1, route.ordinary} : route);
  launch_pass(Pass::report, params.reports() ? params.nodes : 0, route);
}

}  // namespace srt::ops
