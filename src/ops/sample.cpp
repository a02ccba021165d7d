#include "ops/sample.hpp"

#include "cpu/sample.hpp"
#include "ops/distribution.hpp"
#include "ops/outputs.hpp"
#include "ops/plan.hpp"

namespace srt::ops {

Sample::Sample(const Spec& spec, const sampling_rt_sample_args& args) : route(route_of(args)) {
  convert_distribution(spec, args, params);
  convert_draw(spec, args, params);
}

Arrays Sample::arrays(const Spec& spec) { return arrays(spec, logits_extent(spec, params)); }

Arrays Sample::arrays(const Spec& spec, Extent logits) {
  Arrays arrays;
  check_distribution(spec, params, logits, arrays);
  check_draw(spec, params, params.draws, arrays);
  return arrays;
}

void Sample::run_on_cpu(const Spec& spec, const cpu::Settings& settings) const {
  cpu::sample(spec, params, settings);
}

void Sample::launch(const Spec& spec, const OnGpu& gpu, CUstream stream) const {
  launch_rows(spec, gpu, params.batch * params.draws, route, stream, params);
}

}  // namespace srt::ops
