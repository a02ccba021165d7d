#include "audit/audit.hpp"

#include <algorithm>
#include <cmath>

#include "audit/auditor.hpp"
#include "audit/logits.hpp"
#include "audit/replay.hpp"
#include "common/error.hpp"

namespace srt::audit {
namespace {

/// `ranked` is the reference of `logits` at `temperature`. Where rounding leaves the cut open, any
/// mass within its range passes.
bool logprobs_hold(const SampleParams& params, u32 row, const std::vector<double>& logits,
                   const Reference& ranked, double temperature, bool empty) {
  const std::vector<unsigned>& order = ranked.admissible();
  const auto [fewest, most] = ranked.kept();
  const double top = logits[order[0]];
  const Interval log_mass = ranked.log_mass();
  std::vector<i64> rank_of(logits.size());  // From 1, and 0 for a token that is not admissible.
  for (std::size_t i = 0; i < order.size(); ++i) rank_of[order[i]] = static_cast<i64>(i) + 1;
  const auto is_near = [&](double given, i64 token) {
    if (token < 0) return given == -HUGE_VAL;
    const double logit = logits[static_cast<std::size_t>(token)];
    const double below = logit == top ? 0 : (logit - top) / temperature;
    if (below < -kLargestFloat) return given <= -kLargestFloat;
    const double slack = 1e-5 * std::max(1.0, log_mass.high - below);
    return given >= below - log_mass.high - slack && given <= below - log_mass.low + slack;
  };
  const LogprobOutputs& given = params.logprobs;
  const bool has_tokens = top > -HUGE_VAL;
  for (u32 draw = 0; draw < params.draws; ++draw) {
    const u64 output = u64{row} * params.draws + draw;
    const i64 token = empty ? -1 : token_at(params, row, draw);
    if (!empty && (token < 0 || token >= std::ssize(logits))) return false;
    const i64 rank = empty ? -1 : rank_of[static_cast<std::size_t>(token)];
    if (rank == 0) return false;
    if (given.logprob != nullptr && !is_near(given.logprob[output], token)) return false;
    if (given.rank != nullptr && id_at(given.rank, params.wide_tokens, output) != rank)
      return false;
    for (u32 i = 0; i < given.top_count; ++i) {
      const u64 at = output * given.top_count + i;
      const i64 id = id_at(given.top_ids, params.wide_tokens, at);
      const bool fits =
          id == -1 ? !has_tokens || i >= fewest : has_tokens && i < most && id == order[i];
      if (!fits || !is_near(given.top_logprobs[at], id)) return false;
    }
  }
  return true;
}

/// The raw ones describe every token that is not masked, even beside one at +inf.
bool raw_logprobs_hold(const Spec& spec, const SampleParams& params, u32 row, bool empty) {
  const std::vector<double> raw = logits_of(
      spec, params.logits, params.source(row).index * params.row_stride, Preparation::none());
  return logprobs_hold(params, row, raw, Reference::uncut(raw), 1, empty);
}

Check check_of(bool passed) { return passed ? Check::passed : Check::failed; }

Report check_draws(const Spec& spec, const SampleParams& params, Tolerance tolerance) {
  Auditor auditor(spec.vocab);
  bool logprobs = true;
  for (u32 row = 0; row < params.batch; ++row) {
    Preparation preparation = params.preparation_at(row, row);
    preparation.invalid |= params.source(row).invalid;
    const RowParameters asked = parameters_of(params, row, preparation);
    const std::vector<double> logits =
        logits_of(spec, params.logits, params.source(row).index * params.row_stride, preparation);
    const Reference reference(logits, spec.chain, spec.ties, asked, tolerance);
    std::vector<i64> tokens(params.draws);
    for (u32 draw = 0; draw < params.draws; ++draw) tokens[draw] = token_at(params, row, draw);
    auditor.add(reference, tokens);

    if (!params.logprobs.wanted() || !logprobs) continue;
    const bool empty = !(logits[reference.admissible()[0]] > -HUGE_VAL);
    logprobs = spec.logprobs == Logprobs::raw
                   ? raw_logprobs_hold(spec, params, row, empty)
                   : logprobs_hold(params, row, logits, reference, asked.temperature, empty);
  }
  Report report = auditor.finish();
  if (params.logprobs.wanted()) report.logprobs = check_of(logprobs);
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
