#include "audit/audit.hpp"

#include <map>

#include "audit/auditor.hpp"
#include "audit/logits.hpp"
#include "audit/outputs.hpp"
#include "audit/replay.hpp"
#include "common/error.hpp"

namespace srt::audit {
namespace {

enum class Sampler { own, foreign };

Check check_of(bool passed) { return passed ? Check::passed : Check::failed; }

/// A row's draws, by the probability that XTC acts on them.
std::map<double, std::vector<u32>> draws_by_xtc(const SampleParams& params, u32 row,
                                                const RowParameters& asked, Sampler sampler) {
  const auto chance = static_cast<float>(asked.valid() ? asked.xtc_probability : 0);
  std::map<double, std::vector<u32>> draws;
  for (u32 draw = 0; draw < params.draws; ++draw) {
    float acts = chance;  // Another sampler's coin is not known.
    if (sampler == Sampler::own) acts = params.xtc_acts(Step::of(row, draw), chance) ? 1 : 0;
    draws[acts].push_back(draw);
  }
  return draws;
}

Report check_draws(const Spec& spec, const SampleParams& params, Sampler sampler) {
  const Tolerance tolerance =
      sampler == Sampler::own ? own_tolerance(spec.vocab) : foreign_tolerance(spec.vocab);
  Auditor auditor(spec.vocab);
  bool logprobs = true;
  for (u32 row = 0; row < params.batch; ++row) {
    const RowInputs inputs = params.inputs_at(row);
    RowParameters asked = parameters_of(params, inputs);
    const std::vector<double> logits = logits_of(spec, params.logits, inputs);
    for (const auto& [chance, draws] : draws_by_xtc(params, row, asked, sampler)) {
      if (asked.valid()) asked.xtc_probability = chance;
      const Reference reference(logits, spec.chain, spec.ties, asked, tolerance);
      std::vector<i64> tokens;
      for (const u32 draw : draws) tokens.push_back(token_at(params, row, draw));
      auditor.add(reference, tokens);
      if (params.reports() && logprobs)
        logprobs = outputs_hold(spec, params, row, draws, reference);
    }
  }
  Report report = auditor.finish();
  if (params.reports()) report.logprobs = check_of(logprobs);
  return report;
}

}  // namespace

Report check_tokens(const Spec& spec, ops::Sample call) {
  call.arrays(spec).check();
  return check_draws(spec, call.params, Sampler::foreign);
}

Report check_kernel(const ops::Kernel& kernel, const ops::Sample& call) {
  if (!call.params.one_seed) {
    reject("seeds", "an array", "one seed in an audit, so that the rows draw independently");
  }
  ops::run_host(kernel, call);
  Report report = check_draws(kernel.spec, call.params, Sampler::own);
  if (kernel.spec.deterministic && call.params.batch > 0) {
    report.replay = check_of(replays(kernel, call));
    report.per_row_parameters = check_of(arrays_agree(kernel, call) && scalars_agree(kernel, call));
  }
  return report;
}

}  // namespace srt::audit
