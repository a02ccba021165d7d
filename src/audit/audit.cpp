#include "audit/audit.hpp"

#include "audit/auditor.hpp"
#include "audit/logits.hpp"
#include "audit/outputs.hpp"
#include "audit/replay.hpp"
#include "common/error.hpp"

namespace srt::audit {
namespace {

Check check_of(bool passed) { return passed ? Check::passed : Check::failed; }

Report check_draws(const Spec& spec, const SampleParams& params, Tolerance tolerance) {
  Auditor auditor(spec.vocab);
  bool logprobs = true;
  for (u32 row = 0; row < params.batch; ++row) {
    const RowInputs inputs = params.inputs_at(row);
    const RowParameters asked = parameters_of(params, inputs);
    const std::vector<double> logits = logits_of(spec, params.logits, inputs);
    const Reference reference(logits, spec.chain, spec.ties, asked, tolerance);
    std::vector<i64> tokens(params.draws);
    for (u32 draw = 0; draw < params.draws; ++draw) tokens[draw] = token_at(params, row, draw);
    auditor.add(reference, tokens);

    if (params.reports() && logprobs) logprobs = outputs_hold(spec, params, row, logits, reference);
  }
  Report report = auditor.finish();
  if (params.reports()) report.logprobs = check_of(logprobs);
  return report;
}

}  // namespace

Report check_tokens(const Spec& spec, ops::Sample call) {
  call.arrays(spec).check();
  return check_draws(spec, call.params, foreign_tolerance(spec.vocab));
}

Report check_kernel(const ops::Kernel& kernel, const ops::Sample& call) {
  if (!call.params.one_seed) {
    reject("seeds", "an array", "one seed in an audit, so that the rows draw independently");
  }
  ops::run_host(kernel, call);
  Report report = check_draws(kernel.spec, call.params, own_tolerance(kernel.spec.vocab));
  if (kernel.spec.deterministic && call.params.batch > 0) {
    report.replay = check_of(replays(kernel, call));
    report.per_row_parameters = check_of(arrays_agree(kernel, call) && scalars_agree(kernel, call));
  }
  return report;
}

}  // namespace srt::audit
