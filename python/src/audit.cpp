#include "common/error.hpp"
#include "operations.hpp"
#include "requests.hpp"
#include "runtime.hpp"

namespace srt::python {
namespace {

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
  fields["logprobs"] = check_name(report.logprobs);
  return fields;
}

template <class Audit>
nb::dict report_of(const Arguments& given, Audit audit) {
  given.refuse_unread();
  if (given.device() != SAMPLING_RT_DEVICE_CPU) reject("logits", "on a GPU", "on the host");
  return dict_of([&] {
    const nb::gil_scoped_release released;
    return audit();
  }());
}

}  // namespace

nb::dict audit(std::int32_t device, const nb::dict& keywords) {
  Arguments given(keywords);
  const bool draws = !given.has("tokens");
  const SampleRequest request(given, draws);
  if (!draws)
    return report_of(given, [&] { return sampling_rt::audit_tokens(request.spec, request.args); });
  const CallContext context(device, nullptr);
  const sampling_rt::Kernel kernel =
      checked_kernel(request.spec, context, &sampling_rt::Kernel::sample, request.args);
  return report_of(given, [&] { return kernel.audit(request.args); });
}

nb::dict audit_verified(const nb::dict& keywords) {
  Arguments given(keywords);
  const VerifyRequest request(given, false);
  return report_of(given, [&] {
    return sampling_rt::audit_verified(request.spec, request.args, request.drafts);
  });
}

}  // namespace srt::python
