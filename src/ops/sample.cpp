#include "ops/sample.hpp"

#include "common/error.hpp"
#include "cpu/sample.hpp"
#include "ops/arguments.hpp"

namespace srt::ops {
namespace {

/// An array turns a stage on whatever it holds, since the host cannot see its values.
template <class Parameter>
void check_stage(const Spec& spec, Stage stage, const Parameter& parameter, bool scalar_is_on) {
  check_array(name_of(stage), parameter);
  if ((scalar_is_on || parameter.array != nullptr) && !spec.chain.has(stage)) {
    fail(Fault::invalid_argument, "{} is set, but the chain \"{}\" has no such stage",
         name_of(stage), spec.chain.name());
  }
}

}  // namespace

void check_sample(const Spec& spec, const SampleParams& params) {
  const float temperature = params.temperature.scalar;
  const i64 top_k = params.top_k.scalar;
  const float top_p = params.top_p.scalar;
  const float min_p = params.min_p.scalar;
  if (!valid_temperature(temperature)) reject("temperature", temperature, "finite and at least 0");
  if (!valid_top_p(top_p)) reject("top_p", top_p, "above 0 and at most 1");
  if (!valid_min_p(min_p)) reject("min_p", min_p, "from 0 to 1");
  check_stage(spec, Stage::temperature, params.temperature, temperature != 1);
  check_stage(spec, Stage::top_k, params.top_k, top_k > 0 && top_k < spec.vocab);
  check_stage(spec, Stage::top_p, params.top_p, top_p != 1);
  check_stage(spec, Stage::min_p, params.min_p, min_p != 0);
  check_array("seeds", params.seed);
  check_array("positions", params.position);
  if (params.batch == 0) return;
  check_required("logits", params.logits, size_of(spec.dtype));
  check_required("tokens", params.tokens, params.wide_tokens ? 8 : 4);
  check_pointer("status", params.status, 4);
}

u32 plan_blocks_per_row(const Spec& spec, u32 outputs, Capacity capacity) {
  return split_rows(outputs, spec.shape().tiles() / (2 * kRunTiles), capacity);
}

void sample(const Kernel& kernel, SampleCall call, CUstream stream) {
  SampleParams& params = call.params;
  check_sample(kernel.spec, params);
  check_route(kernel, call.blocks_per_row, stream);
  params.marks = kernel.marks;
  if (!kernel.gpu) return cpu::sample(kernel.spec, params);
  const u32 outputs = params.batch * params.draws;
  kernel.gpu->launch(outputs,
                     call.blocks_per_row == 0
                         ? plan_blocks_per_row(kernel.spec, outputs, kernel.gpu->capacity)
                         : static_cast<u32>(call.blocks_per_row),
                     stream, &params);
}

void sample_host(const Kernel& kernel, SampleCall call) {
  SampleParams& params = call.params;
  if (!kernel.gpu || params.batch == 0) return sample(kernel, call, nullptr);
  check_sample(kernel.spec, params);

  Staging staging(kernel.gpu->context);
  const u64 elements = (params.batch - 1) * params.row_stride + kernel.spec.vocab;
  staging.input(params.logits, elements * size_of(kernel.spec.dtype));
  for (RealParameter* real : {&params.temperature, &params.top_p, &params.min_p})
    staging.parameter(*real, params.batch);
  for (IntegerParameter* integer : {&params.top_k, &params.seed, &params.position})
    staging.parameter(*integer, params.batch);
  staging.output(params.tokens, u64{params.batch} * params.draws * (params.wide_tokens ? 8 : 4));
  staging.output(params.status, params.batch * sizeof(u32));
  sample(kernel, call, nullptr);
  staging.finish();
}

}  // namespace srt::ops
