#include "ops/verify.hpp"

#include <algorithm>

#include "common/error.hpp"
#include "cpu/verify.hpp"

namespace srt::ops {
namespace {

void check_draft_values(const Spec& spec, const VerifyParams& params) {
  if (!spec.uses_rejection()) {
    if (params.draft_values != nullptr)
      reject("draft_values", "set", "null unless the rule is rejection");
  } else if (params.form != TreeForm::chain) {
    reject("rule", "rejection", "target_only or match for a tree");
  } else if (params.batch != 0 && params.nodes > 1) {
    check_required("draft_values", params.draft_values, size_of(spec.draft_dtype()));
  }
  if (params.draft_normalized && !(spec.uses_rejection() && spec.features.draft == Values::probs))
    reject("draft_normalized", "set", "off without draft probabilities");
  check_stages(spec, params.draft_stages, "draft_");
  if (spec.features.draft != Values::logits && any_stage_is_on(params.draft_stages, spec.vocab)) {
    fail(Fault::invalid_argument,
         "draft_temperature, draft_top_k, draft_top_p or draft_min_p is set, but there are no "
         "draft logits");
  }
}

void check_verify(const Spec& spec, const VerifyParams& params) {
  check_target_and_tree(spec, params);
  check_draft_values(spec, params);
  for (const auto& [field, threshold] : {std::pair{"threshold_single", params.threshold_single},
                                         {"threshold_acc", params.threshold_acc}}) {
    if (!valid_min_p(threshold)) reject(field, threshold, "from 0 to 1");
    if (threshold < 1 && spec.features.rule != Rule::target_only)
      reject(field, threshold, "1 unless the rule is target_only");
  }
  if (params.agreed.data != nullptr && params.form != TreeForm::chain)
    reject("agreed", "set", "null for a tree");
  const std::size_t id_bytes = params.wide_tokens ? 8 : 4;
  for (const auto& [field, counter] :
       {std::pair{"accepted", params.accepted}, {"agreed", params.agreed}}) {
    (counter.adds && params.batch != 0 ? check_required : check_pointer)(field, counter.data,
                                                                         id_bytes);
  }
  check_pointer("path", params.path, id_bytes);
}

}  // namespace

void check_target_and_tree(const Spec& spec, const VerifyParams& params) {
  check_sample(spec, params);
  check_table("draft_tokens", params.drafts);
  check_table("parents", params.parents);
  check_table("first_children", params.first_children);
  check_table("next_siblings", params.next_siblings);
}

u32 plan_judged_ahead(const VerifyParams& params, Capacity capacity) {
  // Tuned on an H200. Beyond this many, the nodes after a rejection waste more than the walk does.
  constexpr u32 kWaves = 3;
  const u32 nodes =
      std::min(params.nodes, kWaves * capacity.multiprocessors / std::max(params.batch, 1U));
  return nodes > 1 ? nodes : 0;
}

void verify(const Kernel& kernel, VerifyCall call, CUstream stream) {
  VerifyParams& params = call.params;
  check_verify(kernel.spec, params);
  check_route(kernel, call.route, stream);
  params.marks = kernel.marks;
  if (!kernel.gpu) return cpu::verify(kernel.spec, params);
  const OnGpu& gpu = *kernel.gpu;
  params.judged_ahead = call.schedule == Schedule::automatic
                            ? plan_judged_ahead(params, gpu.capacity)
                        : call.schedule == Schedule::at_once ? params.nodes
                                                             : 0;
  params.judges_ahead = true;
  launch_rows(kernel, gpu, params.batch * params.judged_ahead, call.route, stream, &params);
  params.judges_ahead = false;
  if (params.judged_ahead == params.nodes) call.route.blocks_per_row = 1;
  launch_rows(kernel, gpu, params.batch, call.route, stream, &params);
}

void verify_host(const Kernel& kernel, VerifyCall call) {
  VerifyParams& params = call.params;
  if (!kernel.gpu || params.batch == 0) return verify(kernel, call, nullptr);
  const Spec& spec = kernel.spec;
  check_verify(spec, params);

  Staging staging(kernel.gpu->context);
  const u32 batch = params.batch;
  const u64 id_bytes = params.wide_tokens ? 8 : 4;
  stage(staging, spec, params, params.target_offset(batch - 1, params.nodes - 1), params.nodes);
  stage_draw(staging, params, u64{batch} * params.nodes);
  for (Table* table :
       {&params.drafts, &params.parents, &params.first_children, &params.next_siblings})
    staging.table(*table, batch);
  if (params.nodes > 1) {
    staging.input(params.draft_values,
                  (params.draft_offset(batch - 1, params.nodes - 2) + spec.vocab) *
                      size_of(spec.draft_dtype()));
  }
  stage(staging, params.draft_stages, batch);
  staging.output(params.accepted.data, batch * id_bytes);
  staging.output(params.agreed.data, batch * id_bytes);
  staging.output(params.path, u64{batch} * params.nodes * id_bytes);
  verify(kernel, call, nullptr);
  staging.finish();
}

}  // namespace srt::ops
