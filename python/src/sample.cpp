#include "arguments.hpp"
#include "common/error.hpp"
#include "operations.hpp"
#include "runtime.hpp"
#include "shared/order.hpp"
#include "shared/shape.hpp"

namespace srt::python {
namespace {

/// The spec and the arguments that a call implies, but for its outputs.
struct SampleRequest {
  explicit SampleRequest(Arguments& given) : logits(given.rows("logits", kScoreDtypes)) {
    spec.dtype = logits.dtype;
    spec.vocab = given.integer("vocab").value_or(logits.width);
    if (spec.vocab > logits.width)
      reject("vocab", spec.vocab, fmt::format("at most the columns of logits ({})", logits.width));
    if (!given.has("vocab") && (logits.width < 1 || logits.width > kMaxVocab))
      reject("logits", fmt::format("{} columns wide", logits.width), "from 1 to 4194304");
    spec.chain = given.text("chain");
    spec.ties = given.choice("ties", {"first", "all"});
    spec.deterministic = given.flag("deterministic").value_or(true) ? 1 : 0;

    args.logits = logits.data;
    args.batch = logits.count;
    args.row_stride = logits.stride;
    args.draws = given.integer("draws").value_or(1);
    args.blocks_per_row = given.integer("blocks_per_row").value_or(0);
    given.parameter("temperature", args.batch, args.temperature, args.temperatures);
    given.parameter("top_k", args.batch, args.top_k, args.top_ks);
    given.parameter("top_p", args.batch, args.top_p, args.top_ps);
    given.parameter("min_p", args.batch, args.min_p, args.min_ps);
    given.parameter("seed", args.batch, args.seed, args.seeds);
    given.parameter("position", args.batch, args.position, args.positions);

    const std::optional<std::int64_t> pinned = given.integer("max_top_k");
    if (pinned && *pinned < 0) reject("max_top_k", *pinned, "0 or more");
    spec.k = pinned.value_or(args.top_ks.data != nullptr ? kSmallTopK
                                                         : std::max<std::int64_t>(args.top_k, 0));
    tokens_shape = logits.leading;
    if (given.has("draws")) tokens_shape.push_back(args.draws);
  }

  void use(Output tokens) {
    args.tokens = tokens.data;
    args.token_dtype = tokens.dtype;
  }

  Rows logits;
  Extents tokens_shape;
  sampling_rt::Spec spec;
  sampling_rt::SampleArgs args;
};

const char* check_name(sampling_rt_check check) {
  return check == SAMPLING_RT_CHECK_SKIPPED  ? "skipped"
         : check == SAMPLING_RT_CHECK_PASSED ? "passed"
                                             : "failed";
}

nb::dict dict_of(const sampling_rt::AuditReport& report) {
  nb::dict fields;
  fields["passed"] = report.passed != 0;
  fields["conclusive"] = report.conclusive != 0;
  fields["draws"] = report.draws;
  fields["violations"] = report.violations;
  fields["out_of_range"] = report.out_of_range;
  fields["allowed_mean"] = report.allowed_mean;
  fields["divergences"] = report.divergences;
  fields["expected_divergences"] = report.expected_divergences;
  fields["p_value"] = report.p_value;
  fields["replay"] = check_name(report.replay);
  fields["per_row_parameters"] = check_name(report.per_row_parameters);
  return fields;
}

sampling_rt::AuditReport audit_given_tokens(Arguments& given, SampleRequest& request) {
  request.use(given.dense("tokens", kIntegerDtypes, request.tokens_shape, false));
  const nb::gil_scoped_release released;
  return sampling_rt::audit_tokens(request.spec, request.args);
}

sampling_rt::AuditReport audit_own_draws(Arguments& given, SampleRequest& request,
                                         std::int32_t device) {
  request.use(given.dense("out", kIntegerDtypes, request.tokens_shape));
  const Loaded loaded = kernel_for(request.spec, device, [&](sampling_rt::Kernel kernel) {
    check_without_rows(kernel, &sampling_rt::Kernel::sample, request.args);
  });
  const nb::gil_scoped_release released;
  return loaded.kernel.audit(request.args);
}

}  // namespace

void sample(std::uintptr_t stream, const nb::dict& keywords) {
  Arguments given(keywords);
  SampleRequest request(given);
  request.use(given.dense("out", kIntegerDtypes, request.tokens_shape));
  request.args.status = given.status(request.logits.leading);
  run(request.spec, given.device(), &sampling_rt::Kernel::sample, request.args, stream);
}

nb::dict audit(std::int32_t device, const nb::dict& keywords) {
  Arguments given(keywords);
  SampleRequest request(given);
  if (given.device() != SAMPLING_RT_DEVICE_CPU) reject("logits", "on a GPU", "on the host");
  return dict_of(given.has("tokens") ? audit_given_tokens(given, request)
                                     : audit_own_draws(given, request, device));
}

}  // namespace srt::python
