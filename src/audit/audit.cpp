#include "audit/audit.hpp"

#include <algorithm>
#include <cmath>

#include "audit/auditor.hpp"
#include "audit/logits.hpp"
#include "common/error.hpp"

namespace srt::audit {
namespace {

i64 token_at(const SampleParams& params, u32 row, u32 draw) {
  return id_at(params.tokens, params.wide_tokens, u64{row} * params.draws + draw);
}

/// `ranked` is the reference of `logits` at `temperature`. Where rounding leaves the cut open, any
/// mass within its range passes.
bool logprobs_hold(const SampleParams& params, u32 row, const std::vector<double>& logits,
                   const Reference& ranked, double temperature, bool empty) {
  const std::vector<unsigned>& order = ranked.admissible();
  const auto [fewest, most] = ranked.kept();
  const double top = logits[order[0]];
  const auto is_near = [&](double given, i64 token) {
    if (token < 0) return given == -HUGE_VAL;
    const double logit = logits[static_cast<std::size_t>(token)];
    const double below = logit == top ? 0 : (logit - top) / temperature;
    if (below < -kLargestFloat) return given <= -kLargestFloat;
    const double slack = 1e-5 * std::max(1.0, ranked.log_mass().high - below);
    return given >= below - ranked.log_mass().high - slack &&
           given <= below - ranked.log_mass().low + slack;
  };
  const LogprobOutputs& given = params.logprobs;
  const bool has_tokens = top > -HUGE_VAL;
  for (u32 draw = 0; draw < params.draws; ++draw) {
    const u64 output = u64{row} * params.draws + draw;
    const i64 token = empty ? -1 : token_at(params, row, draw);
    const auto place = std::ranges::find(order, token);
    if (!empty && place == order.end()) return false;
    if (given.logprob != nullptr && !is_near(given.logprob[output], token)) return false;
    if (given.rank != nullptr &&
        id_at(given.rank, params.wide_tokens, output) != (empty ? -1 : place - order.begin() + 1))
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
    Preparation preparation = preparation_of(params.preparation, row, row);
    preparation.invalid |= params.source(row).invalid;
    const RowParameters asked = parameters_of(params, row, preparation);
    const std::vector<double> logits =
        logits_of(spec, params.logits, params.source(row).index * params.row_stride, preparation);
    const Reference reference(logits, spec.chain, spec.all_ties, asked, tolerance);
    std::vector<i64> tokens(params.draws);
    for (u32 draw = 0; draw < params.draws; ++draw) tokens[draw] = token_at(params, row, draw);
    auditor.add(reference, tokens);

    if (!params.logprobs.wanted() || !logprobs) continue;
    const bool empty = !(logits[reference.admissible()[0]] > -HUGE_VAL);
    logprobs = spec.features.logprobs == Logprobs::raw
                   ? raw_logprobs_hold(spec, params, row, empty)
                   : logprobs_hold(params, row, logits, reference, asked.temperature, empty);
  }
  Report report = auditor.finish();
  if (params.logprobs.wanted()) report.logprobs = check_of(logprobs);
  return report;
}

/// Whether `call`, which starts at `first_row` of `drawn`, gives the tokens that are there.
bool repeats(const ops::Kernel& kernel, ops::SampleCall call, const SampleParams& drawn,
             u32 first_row) {
  std::vector<i64> tokens(std::size_t{call.params.batch} * call.params.draws, -1);
  call.params.tokens = tokens.data();
  call.params.wide_tokens = true;
  call.params.status = nullptr;
  call.params.valid = nullptr;
  call.params.logprobs = {};
  ops::sample_host(kernel, call);
  for (u32 row = 0; row < call.params.batch; ++row) {
    for (u32 draw = 0; draw < call.params.draws; ++draw) {
      if (token_at(call.params, row, draw) != token_at(drawn, first_row + row, draw)) return false;
    }
  }
  return true;
}

/// The whole batch again, with an array in the place of every scalar.
bool arrays_agree(const ops::Kernel& kernel, const ops::SampleCall& given) {
  ops::SampleCall call = given;
  SampleParams& params = call.params;
  const auto as_array = [&](auto& parameter, bool allowed) {
    std::vector<decltype(parameter.at(0))> values;
    for (u32 row = 0; row < params.batch; ++row) values.push_back(parameter.at(row));
    if (allowed) parameter = {values.data(), parameter.scalar, sizeof values[0] == 8, true};
    return values;
  };
  const Chain& chain = kernel.spec.chain;
  const auto temperatures = as_array(params.temperature, chain.has(Stage::temperature));
  const auto top_ks = as_array(params.top_k, chain.has(Stage::top_k));
  const auto top_ps = as_array(params.top_p, chain.has(Stage::top_p));
  const auto min_ps = as_array(params.min_p, chain.has(Stage::min_p));
  PreparationParams& preparation = params.preparation;
  const bool penalties = kernel.spec.features.penalties;
  const auto repetitions = as_array(preparation.repetition, penalties);
  const auto frequencies = as_array(preparation.frequency, penalties);
  const auto presences = as_array(preparation.presence, penalties);
  const auto positions = as_array(params.position, true);
  auto seeds = as_array(params.seed, true);
  for (u32 row = 0; row < params.batch; ++row) {
    seeds[row] = static_cast<i64>(mix_seed(static_cast<u64>(seeds[row]), row));
  }
  return repeats(kernel, call, given.params, 0);
}

/// Some rows again, each alone and with a scalar in the place of every array.
bool scalars_agree(const ops::Kernel& kernel, const ops::SampleCall& given) {
  constexpr u32 kMostRows = 64;
  constexpr u32 kMostDraws = 256;
  const SampleParams& all = given.params;
  for (u32 row = 0; row < all.batch; row += divide_up(all.batch, kMostRows)) {
    const Preparation own = preparation_of(all.preparation, row, row);
    if (all.source(row).invalid || !parameters_of(all, row, own).valid()) continue;
    ops::SampleCall call = given;
    SampleParams& one = call.params;
    one.logits = static_cast<const char*>(all.logits) +
                 all.source(row).index * all.row_stride * size_of(kernel.spec.dtype);
    one.batch = one.logits_rows = 1;
    one.row_index = {};
    PreparationParams& preparation = one.preparation;
    preparation.mask =
        own.mask == nullptr ? Table{} : Table{own.mask, 0, preparation.mask.width, false};
    preparation.mask_rows = 1;
    preparation.mask_index = {};
    for (Table* table : {&preparation.bias_ids, &preparation.bias_values, &preparation.prompt,
                         &preparation.output})
      table->data = table->row(row);
    one.draws = std::min(all.draws, kMostDraws);
    for (RealParameter* real : {&one.temperature, &one.top_p, &one.min_p, &preparation.repetition,
                                &preparation.frequency, &preparation.presence}) {
      *real = {nullptr, real->at(row), false, false};
    }
    for (IntegerParameter* integer : {&one.top_k, &one.seed, &one.position}) {
      *integer = {nullptr, integer->at(row), false, false};
    }
    one.seed.scalar = static_cast<i64>(mix_seed(static_cast<u64>(one.seed.scalar), row));
    if (!repeats(kernel, call, all, row)) return false;
  }
  return true;
}

}  // namespace

Report check_tokens(const Spec& spec, const SampleParams& params) {
  ops::check_sample(spec, params);
  return check_draws(spec, params, foreign_tolerance(spec.vocab));
}

Report check_kernel(const ops::Kernel& kernel, const ops::SampleCall& call) {
  if (call.params.seed.per_row) {
    reject("seeds", "an array", "one seed in an audit, so that the rows draw independently");
  }
  ops::sample_host(kernel, call);
  Report report = check_draws(kernel.spec, call.params, own_tolerance(kernel.spec.vocab));
  if (kernel.spec.deterministic && call.params.batch > 0) {
    report.replay = check_of(repeats(kernel, call, call.params, 0));
    report.per_row_parameters = check_of(arrays_agree(kernel, call) && scalars_agree(kernel, call));
  }
  return report;
}

}  // namespace srt::audit
