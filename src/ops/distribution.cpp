#include "ops/distribution.hpp"

#include <algorithm>
#include <array>

#include "common/error.hpp"

namespace srt::ops {
namespace {

/// An array turns a parameter on whatever it holds, since the host cannot see its values.
bool is_on(const RealParameter& parameter, float off) {
  return parameter.array != nullptr || parameter.scalar != off;
}

bool is_on(const StageParams& stages, Stage stage, u32 vocab) {
  if (stage == Stage::top_k)
    return stages.top_k.array != nullptr ||
           (stages.top_k.scalar > 0 && stages.top_k.scalar < vocab);
  return stage == Stage::temperature ? is_on(stages.temperature, 1)
         : stage == Stage::top_p     ? is_on(stages.top_p, 1)
                                     : is_on(stages.min_p, 0);
}

constexpr std::array kStages{Stage::temperature, Stage::top_k, Stage::top_p, Stage::min_p};

void require_feature(std::string_view field, bool is_set, std::string_view feature, bool has_it) {
  if (is_set && !has_it)
    fail(Fault::invalid_argument, "{} is set, but the spec's {} is off", field, feature);
}

void check_preparation(const Features& features, const PreparationParams& params) {
  const auto table = [](std::string_view field, const Table& given, std::string_view feature,
                        bool has_it) {
    check_table(field, given);
    require_feature(field, given.width != 0, feature, has_it);
  };
  table("bitmask", params.mask, "bitmask", features.bitmask);
  check_array("bitmask_indices", params.mask_index);
  table("bias_ids", params.bias_ids, "logit_bias", features.logit_bias);
  check_table("bias_values", params.bias_values);
  table("prompt_tokens", params.prompt, "penalties", features.penalties);
  table("output_tokens", params.output, "penalties", features.penalties);

  if (!valid_repetition(params.repetition.scalar))
    reject("repetition_penalty", params.repetition.scalar, "finite and above 0");
  const auto penalty = [&](std::string_view field, const RealParameter& given, float off) {
    if (!is_finite(given.scalar)) reject(field, given.scalar, "finite");
    check_array(field, given);
    require_feature(field, is_on(given, off), "penalties", features.penalties);
  };
  penalty("repetition_penalty", params.repetition, 1);
  penalty("frequency_penalty", params.frequency, 0);
  penalty("presence_penalty", params.presence, 0);
}

}  // namespace

void check_stages(const Spec& spec, const StageParams& stages, std::string_view prefix) {
  const auto named = [&](Stage stage) { return fmt::format("{}{}", prefix, name_of(stage)); };
  if (!valid_temperature(stages.temperature.scalar))
    reject(named(Stage::temperature), stages.temperature.scalar, "finite and at least 0");
  if (!valid_top_p(stages.top_p.scalar))
    reject(named(Stage::top_p), stages.top_p.scalar, "above 0 and at most 1");
  if (!valid_min_p(stages.min_p.scalar))
    reject(named(Stage::min_p), stages.min_p.scalar, "from 0 to 1");
  check_array("temperature", stages.temperature);
  check_array("top_k", stages.top_k);
  check_array("top_p", stages.top_p);
  check_array("min_p", stages.min_p);
  for (const Stage stage : kStages) {
    if (is_on(stages, stage, spec.vocab) && !spec.chain.has(stage)) {
      fail(Fault::invalid_argument, "{} is set, but the chain \"{}\" has no such stage",
           named(stage), spec.chain.name());
    }
  }
}

bool any_stage_is_on(const StageParams& stages, u32 vocab) {
  return std::ranges::any_of(kStages, [&](Stage stage) { return is_on(stages, stage, vocab); });
}

void check_distribution(const Spec& spec, const DistributionParams& params) {
  check_stages(spec, params);
  check_preparation(spec.features, params.preparation);
  check_array("row_indices", params.row_index);
  if (params.batch == 0) return;
  check_required("logits", params.logits, size_of(spec.dtype));
  check_pointer("status", params.status, sizeof(u32));
}

u32 plan_blocks_per_row(const Spec& spec, u32 rows, Capacity capacity) {
  return split_rows(rows, divide_up(spec.vocab, kTileTokens) / (2 * kRunTiles), capacity);
}

void launch_rows(const Kernel& kernel, const OnGpu& gpu, u32 rows, Route route, CUstream stream,
                 const void* params) {
  gpu.launch(rows, plan_blocks_per_row(kernel.spec, rows, gpu.capacity), route, stream, params);
}

void stage(Staging& staging, StageParams& stages, u32 batch) {
  for (RealParameter* real : {&stages.temperature, &stages.top_p, &stages.min_p})
    staging.parameter(*real, batch);
  staging.parameter(stages.top_k, batch);
}

void stage(Staging& staging, const Spec& spec, DistributionParams& params, u64 last_offset,
           u32 steps) {
  const u32 batch = params.batch;
  stage(staging, params, batch);
  staging.input(params.logits, (last_offset + spec.vocab) * size_of(spec.dtype));
  staging.parameter(params.row_index, batch);
  staging.output(params.status, batch * sizeof(u32));
  staging.output(params.valid, batch);

  PreparationParams& preparation = params.preparation;
  staging.table(preparation.mask, preparation.mask_rows);
  staging.parameter(preparation.mask_index, batch * steps);
  for (Table* table :
       {&preparation.bias_ids, &preparation.bias_values, &preparation.prompt, &preparation.output})
    staging.table(*table, batch);
  for (RealParameter* real :
       {&preparation.repetition, &preparation.frequency, &preparation.presence})
    staging.parameter(*real, batch);
}

}  // namespace srt::ops
