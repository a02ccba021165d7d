#include "ops/score.hpp"

#include "cpu/sample.hpp"
#include "ops/distribution.hpp"
#include "ops/outputs.hpp"
#include "ops/plan.hpp"

namespace srt::ops {

Score::Score(const Spec& spec, const sampling_rt_sample_args& rows,
             const sampling_rt_score_args& args)
    : route(route_of(rows)) {
  refuse_draw(spec, rows, "by score");
  convert_distribution(spec, rows, params);
  convert_report(rows, params);
  params.scored = table_of("tokens", args.tokens, params.batch, {.most_width = kMostScored});
  if (rows.batch * params.scored.width > kMostOutputs)
    reject("batch", rows.batch, "at most (2^27 - 1) / the width of tokens");
  params.logprob_gradient = args.logprob_gradient;
  params.entropy_gradient = args.entropy_gradient;
  params.gradient = args.gradient;
  params.gradient_stride = output_stride_of("gradient_row_stride", args.gradient_row_stride,
                                            params.batch, "the vocab", spec.vocab);
  params.logprobs.wanted = true;
  params.logprobs.needs_entropy |= args.entropy_gradient != nullptr;
}

Arrays Score::arrays(const Spec& spec) { return arrays(spec, logits_extent(spec, params)); }

Arrays Score::arrays(const Spec& spec, Extent logits) {
  Arrays arrays;
  const u32 batch = params.batch;
  check_distribution(spec, params, logits, arrays);
  check_report(spec, params, batch, params.scored.width, arrays);
  arrays.add("tokens", params.scored, batch);
  const u64 own_rows = spec.sharded ? logits.rows : batch;
  if (params.gradient == nullptr) {
    if (params.logprob_gradient == nullptr && params.entropy_gradient == nullptr) return arrays;
    // A rank with no rows goes on, so that it refuses what the others do.
    refuse_unread("logprob_gradient or entropy_gradient", own_rows > 0, "without gradient");
    if (batch == 0) return arrays;
  }
  require_feature(spec, "gradient", &Spec::gradient);
  if (params.entropy_gradient != nullptr) require_feature(spec, "entropy_gradient", &Spec::entropy);
  const RealParameter& repetition = params.preparation.repetition;
  if (spec.logprobs != Logprobs::raw && (repetition.array != nullptr || repetition.scalar != 1))
    reject("repetition_penalty", "set", "off for a gradient, unless the logprobs are raw");
  arrays.add("logprob_gradient", params.logprob_gradient,
             {sizeof(float), u64{batch} * params.scored.width});
  arrays.add("entropy_gradient", params.entropy_gradient, {sizeof(float), batch});
  arrays.add("gradient", params.gradient,
             {size_of(spec.dtype), spec.vocab, own_rows, params.gradient_stride});
  return arrays;
}

void Score::run_on_cpu(const Spec& spec, const cpu::Settings& settings) const {
  cpu::score(spec, params, settings);
}

void Score::launch(const Spec& spec, const OnGpu& gpu, CUstream stream) const {
  launch_rows(spec, gpu, params.batch, route, stream, params);
}

}  // namespace srt::ops
