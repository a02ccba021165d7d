// The operations that cut a row.
#include "common/error.hpp"
#include "operations.hpp"
#include "pin.hpp"
#include "requests.hpp"
#include "runtime.hpp"

namespace srt::python {
namespace {

void sample(std::uintptr_t stream, const nb::dict& keywords) {
  Arguments given(keywords);
  SampleRequest request(given, true);
  widen_to_pinned(given, request.spec);
  run(request.spec, given, stream, &sampling_rt::Kernel::sample, request.args);
}

void filter(std::uintptr_t stream, const nb::dict& keywords) {
  Arguments given(keywords);
  const Request request(given, Op::filter);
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
  run(request.spec, given, stream, &sampling_rt::Kernel::filter, request.args, args);
}

void score(std::uintptr_t stream, const nb::dict& keywords) {
  Arguments given(keywords);
  ScoreRequest request(given);
  widen_to_pinned(given, request.spec);
  run(request.spec, given, stream, &sampling_rt::Kernel::score, request.args, request.scored);
}

void verify(std::uintptr_t stream, const nb::dict& keywords) {
  Arguments given(keywords);
  VerifyRequest request(given, true);
  widen_to_pinned(given, request.spec);
  run(request.spec, given, stream, &sampling_rt::Kernel::verify, request.args, request.drafts);
}

}  // namespace

const Operation kSample{Op::sample, SampleRequest::keywords, sample};
const Operation kFilter{Op::filter, [] { return Request::keywords(Op::filter); }, filter};
const Operation kScore{Op::score, ScoreRequest::keywords, score};
const Operation kVerify{Op::verify, VerifyRequest::keywords, verify};

}  // namespace srt::python
