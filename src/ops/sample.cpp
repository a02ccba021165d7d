#include "ops/sample.hpp"

#include "common/error.hpp"
#include "cpu/sample.hpp"

namespace srt::ops {
namespace {

void check_logprobs(const Spec& spec, const SampleParams& params) {
  const LogprobOutputs& outputs = params.logprobs;
  if (outputs.wanted() && spec.features.logprobs == Logprobs::none)
    fail(Fault::invalid_argument, "an output for logprobs is set, but the spec's logprobs is none");
  if (outputs.top_count == 0 && (outputs.top_ids != nullptr || outputs.top_logprobs != nullptr))
    reject("top_count", 0, "from 1 to 32 when top_ids or top_logprobs is set");
  const std::size_t id_bytes = params.wide_tokens ? 8 : 4;
  check_pointer("logprob", outputs.logprob, sizeof(float));
  check_pointer("rank", outputs.rank, id_bytes);
  if (outputs.top_count == 0 || params.batch == 0) return;
  check_required("top_ids", outputs.top_ids, id_bytes);
  check_required("top_logprobs", outputs.top_logprobs, sizeof(float));
}

}  // namespace

void check_sample(const Spec& spec, const SampleParams& params) {
  check_distribution(spec, params);
  check_array("seeds", params.seed);
  check_array("positions", params.position);
  check_logprobs(spec, params);
  if (params.batch != 0) check_required("tokens", params.tokens, params.wide_tokens ? 8 : 4);
}

void stage_draw(Staging& staging, SampleParams& params, u64 count) {
  staging.parameter(params.seed, params.batch);
  staging.parameter(params.position, params.batch);
  staging.output(params.tokens, count * (params.wide_tokens ? 8 : 4));
}

void sample(const Kernel& kernel, SampleCall call, CUstream stream) {
  SampleParams& params = call.params;
  check_sample(kernel.spec, params);
  check_route(kernel, call.route, stream);
  params.marks = kernel.marks;
  if (!kernel.gpu) return cpu::sample(kernel.spec, params);
  launch_rows(kernel, *kernel.gpu, params.batch * params.draws, call.route, stream, &params);
}

void sample_host(const Kernel& kernel, SampleCall call) {
  SampleParams& params = call.params;
  if (!kernel.gpu || params.batch == 0) return sample(kernel, call, nullptr);
  check_sample(kernel.spec, params);

  Staging staging(kernel.gpu->context);
  const u64 outputs = u64{params.batch} * params.draws;
  const u64 id_bytes = params.wide_tokens ? 8 : 4;
  stage(staging, kernel.spec, params, (params.logits_rows - 1) * params.row_stride);
  stage_draw(staging, params, outputs);
  LogprobOutputs& logprobs = params.logprobs;
  staging.output(logprobs.logprob, outputs * sizeof(float));
  staging.output(logprobs.rank, outputs * id_bytes);
  staging.output(logprobs.top_ids, outputs * logprobs.top_count * id_bytes);
  staging.output(logprobs.top_logprobs, outputs * logprobs.top_count * sizeof(float));
  sample(kernel, call, nullptr);
  staging.finish();
}

}  // namespace srt::ops
