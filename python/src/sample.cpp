// The operations that cut a row.
#include "common/error.hpp"
#include "operations.hpp"
#include "requests.hpp"
#include "runtime.hpp"

namespace srt::python {

void sample(std::uintptr_t stream, const nb::dict& keywords) {
  Arguments given(keywords);
  const SampleRequest request(given, true);
  run(request.spec, given.device(), stream, &sampling_rt::Kernel::sample, request.args);
}

void filter(std::uintptr_t stream, const nb::dict& keywords) {
  Arguments given(keywords);
  Request request(given, SAMPLING_RT_OP_FILTER);
  request.spec.output =
      given.choice("output", {"probs", "logits"}) == 0 ? SAMPLING_RT_PROBS : SAMPLING_RT_LOGITS;
  const Rows out = given.rows("out", {SAMPLING_RT_F32, request.spec.dtype}, kOneOrMany, true);
  if (out.leading != request.rows || out.width != request.spec.vocab) {
    reject("out", fmt::format("{} rows of {}", out.count, out.width),
           fmt::format("{} rows of {}, with the axes of the logits", request.args.batch,
                       request.spec.vocab));
  }
  sampling_rt::FilterArgs args;
  args.out = out.data;
  args.out_row_stride = out.stride;
  args.out_dtype = out.dtype;
  run(request.spec, given.device(), stream, &sampling_rt::Kernel::filter, request.args, args);
}

void verify(std::uintptr_t stream, const nb::dict& keywords) {
  Arguments given(keywords);
  const VerifyRequest request(given, true);
  run(request.spec, given.device(), stream, &sampling_rt::Kernel::verify, request.args,
      request.drafts);
}

}  // namespace srt::python
