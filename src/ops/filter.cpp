#include "ops/filter.hpp"

#include "common/error.hpp"
#include "cpu/sample.hpp"

namespace srt::ops {
namespace {

u32 out_element_bytes(const Spec& spec, const FilterParams& params) {
  return size_of(params.f32_out ? Dtype::f32 : spec.dtype);
}

u64 out_bytes(const Spec& spec, const FilterParams& params) {
  return ((params.batch - 1) * params.out_stride + spec.vocab) * out_element_bytes(spec, params);
}

u64 last_offset(const FilterParams& params) { return (params.logits_rows - 1) * params.row_stride; }

void check_filter(const Spec& spec, const FilterParams& params) {
  check_distribution(spec, params);
  if (params.batch == 0) return;
  check_required("out", params.out, out_element_bytes(spec, params));
  const auto out = reinterpret_cast<std::uintptr_t>(params.out);
  const auto logits = reinterpret_cast<std::uintptr_t>(params.logits);
  if (out < logits + (last_offset(params) + spec.vocab) * size_of(spec.dtype) &&
      logits < out + out_bytes(spec, params)) {
    reject("out", "within the span of the logits", "apart from them, since they are read again");
  }
}

}  // namespace

void filter(const Kernel& kernel, FilterCall call, CUstream stream) {
  FilterParams& params = call.params;
  check_filter(kernel.spec, params);
  check_route(kernel, call.route, stream);
  params.marks = kernel.marks;
  if (!kernel.gpu) return cpu::filter(kernel.spec, params);
  launch_rows(kernel, *kernel.gpu, params.batch, call.route, stream, &params);
}

void filter_host(const Kernel& kernel, FilterCall call) {
  FilterParams& params = call.params;
  if (!kernel.gpu || params.batch == 0) return filter(kernel, call, nullptr);
  check_filter(kernel.spec, params);

  Staging staging(kernel.gpu->context);
  stage(staging, kernel.spec, params, last_offset(params));
  staging.output(params.out, out_bytes(kernel.spec, params));
  filter(kernel, call, nullptr);
  staging.finish();
}

}  // namespace srt::ops
