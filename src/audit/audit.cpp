#include "audit/audit.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "audit/fit.hpp"
#include "common/error.hpp"
#include "cpu/row.hpp"

namespace srt::audit {
namespace {

/// Shares of the probability at which the observed and expected distributions are compared.
constexpr std::array kShares{0.02, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999};

/// The accuracy that our own sampler promises.
Tolerance own_tolerance(u32 vocab) {
  const double e = 1e-6 + vocab * 0x1p-40;
  return {.top_p = e, .min_p = e, .min_p_relative = 0, .probability = e, .any_tie_rule = false};
}

/// Room for a sampler that takes its softmax and running sums in f32.
Tolerance foreign_tolerance(u32 vocab) {
  constexpr double kRounding = 1e-4;
  const double e = own_tolerance(vocab).probability;
  return {.top_p = e + kRounding,
          .min_p = e,
          .min_p_relative = kRounding,
          .probability = e + kRounding,
          .any_tie_rule = true};
}

i64 token_at(const SampleParams& params, u32 row, u32 draw) {
  const std::size_t at = std::size_t{row} * params.draws + draw;
  return params.wide_tokens ? static_cast<const i64*>(params.tokens)[at]
                            : static_cast<const i32*>(params.tokens)[at];
}

RowParameters parameters_of(const SampleParams& params, u32 row) {
  return {params.temperature.at(row), params.top_k.at(row), params.top_p.at(row),
          params.min_p.at(row)};
}

class Auditor {
 public:
  Auditor(const Spec& spec, const SampleParams& params, Tolerance tolerance)
      : spec_(spec), params_(params), tolerance_(tolerance) {}

  Report run() {
    for (u32 row = 0; row < params_.batch; ++row) {
      const Reference reference(
          cpu::read_row(spec_.dtype, params_.logits, row * params_.row_stride, spec_.vocab),
          spec_.chain, spec_.all_ties, parameters_of(params_, row), tolerance_);
      const std::vector<std::uint64_t> by_rank = count_by_rank(reference, row);
      report_.draws += params_.draws;
      report_.divergences += params_.draws - by_rank[0];
      report_.expected_divergences += params_.draws * (1 - reference.greedy_probability());
      report_.allowed_mean += static_cast<double>(reference.admissible().size());
      all_greedy_ = all_greedy_ && reference.is_greedy();
      if (reference.certain() > 0) test_row(reference, by_rank);
    }
    if (params_.batch > 0) report_.allowed_mean /= params_.batch;

    fit_.test(first_token_);
    for (const Occurrences& head : heads_) fit_.test(head);
    report_.p_value = fit_.p_value();

    Occurrences always_greedy = first_token_;
    always_greedy.observed = always_greedy.trials;
    const double greedy_bound = std::min(always_greedy.tail_bound(), greedy_row_bound_);
    report_.conclusive =
        report_.draws > 0 && (all_greedy_ || fit_.p_value_of(greedy_bound) < kSignificance);
    return report_;
  }

 private:
  /// How often each admissible token was drawn. The others are counted in the report.
  std::vector<std::uint64_t> count_by_rank(const Reference& reference, u32 row) {
    std::vector<std::uint64_t> by_token(spec_.vocab);
    for (u32 draw = 0; draw < params_.draws; ++draw) {
      const i64 token = token_at(params_, row, draw);
      const bool in_range = token >= 0 && token < spec_.vocab;
      ++(in_range ? by_token[static_cast<std::size_t>(token)] : report_.out_of_range);
    }
    std::vector<std::uint64_t> by_rank;
    for (const unsigned token : reference.admissible()) {
      by_rank.push_back(std::exchange(by_token[token], 0));
    }
    report_.violations += std::reduce(by_token.begin(), by_token.end());
    return by_rank;
  }

  /// Adds the row to the tests over all rows. With several draws it is also tested alone, since
  /// errors in different rows could cancel.
  void test_row(const Reference& reference, const std::vector<std::uint64_t>& by_rank) {
    std::vector<std::uint64_t> running(by_rank.size() + 1);
    std::partial_sum(by_rank.begin(), by_rank.end(), running.begin() + 1);
    const auto add = [&](Occurrences& to, std::size_t first, std::size_t end) -> Occurrences& {
      to.add(params_.draws, running[end] - running[first], reference.probability(first, end));
      return to;
    };
    const auto alone = [&](std::size_t first, std::size_t end) {
      Occurrences occurrences;
      return add(occurrences, first, end);
    };
    add(first_token_, 0, 1);
    for (std::size_t i = 0; i < kShares.size(); ++i)
      add(heads_[i], 0, reference.quantile(kShares[i]));
    if (params_.draws == 1) return;

    for (const double share : kShares) fit_.test(alone(0, reference.quantile(share)));
    const std::size_t tokens = std::min<std::size_t>(reference.certain(), params_.draws);
    for (std::size_t rank = 0; rank < tokens; ++rank) fit_.test(alone(rank, rank + 1));
    Occurrences always_greedy = alone(0, 1);
    always_greedy.observed = always_greedy.trials;
    greedy_row_bound_ = std::min(greedy_row_bound_, always_greedy.tail_bound());
  }

  const Spec& spec_;
  const SampleParams& params_;
  Tolerance tolerance_;
  Report report_;
  Fit fit_;
  Occurrences first_token_;
  std::array<Occurrences, kShares.size()> heads_;
  bool all_greedy_ = true;
  double greedy_row_bound_ = 1;
};

/// Whether `call`, which starts at `first_row` of `drawn`, gives the tokens that are there.
bool repeats(const ops::Kernel& kernel, ops::SampleCall call, const SampleParams& drawn,
             u32 first_row) {
  std::vector<i64> tokens(std::size_t{call.params.batch} * call.params.draws, -1);
  call.params.tokens = tokens.data();
  call.params.wide_tokens = true;
  call.params.status = nullptr;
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
    if (!parameters_of(all, row).valid()) continue;
    ops::SampleCall call = given;
    SampleParams& one = call.params;
    one.logits =
        static_cast<const char*>(all.logits) + row * all.row_stride * size_of(kernel.spec.dtype);
    one.batch = 1;
    one.draws = std::min(all.draws, kMostDraws);
    for (RealParameter* real : {&one.temperature, &one.top_p, &one.min_p}) {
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

Check check_of(bool passed) { return passed ? Check::passed : Check::failed; }

}  // namespace

Report check_tokens(const Spec& spec, const SampleParams& params) {
  ops::check_sample(spec, params);
  return Auditor(spec, params, foreign_tolerance(spec.vocab)).run();
}

Report check_kernel(const ops::Kernel& kernel, const ops::SampleCall& call) {
  if (call.params.seed.per_row) {
    reject("seeds", "an array", "one seed in an audit, so that the rows draw independently");
  }
  ops::sample_host(kernel, call);
  Report report = Auditor(kernel.spec, call.params, own_tolerance(kernel.spec.vocab)).run();
  if (kernel.spec.deterministic && call.params.batch > 0) {
    report.replay = check_of(repeats(kernel, call, call.params, 0));
    report.per_row_parameters = check_of(arrays_agree(kernel, call) && scalars_agree(kernel, call));
  }
  return report;
}

}  // namespace srt::audit
