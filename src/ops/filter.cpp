#include "ops/filter.hpp"

#include "cpu/sample.hpp"
#include "ops/distribution.hpp"
#include "ops/outputs.hpp"
#include "ops/plan.hpp"

namespace srt::ops {

Filter::Filter(const Spec& spec, const sampling_rt_sample_args& rows,
               const sampling_rt_filter_args& args)
    : route(route_of(rows)) {
  refuse_draw(spec, rows, "by filter");
  refuse_report(rows, "by filter");
  convert_distribution(spec, rows, params);
  const Dtype dtype = choice_numbered<Dtype>("out_dtype", args.out_dtype);
  if (dtype != Dtype::f32 && dtype != spec.dtype)
    reject("out_dtype", name_of(dtype), "f32, or the dtype of the logits");
  params.out = args.out;
  params.out_stride = output_stride_of("out_row_stride", args.out_row_stride, params.batch,
                                       "the vocab", spec.vocab);
  params.f32_out = dtype == Dtype::f32;
}

Arrays Filter::arrays(const Spec& spec) {
  Arrays arrays;
  check_distribution(spec, params, logits_extent(spec, params), arrays);
  arrays.add("out", params.out,
             {size_of(params.f32_out ? Dtype::f32 : spec.dtype), spec.vocab, params.batch,
              params.out_stride},
             Need::required);
  return arrays;
}

void Filter::run_on_cpu(const Spec& spec, const cpu::Settings& settings) const {
  cpu::filter(spec, params, settings);
}

void Filter::launch(const Spec& spec, const OnGpu& gpu, CUstream stream) const {
  launch_rows(spec, gpu, params.batch, route, stream, params);
}

}  // namespace srt::ops
