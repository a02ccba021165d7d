// Plain sampling on rows and parameters of every kind, by some routes and by the CPU.
#pragma once

#include <mutex>

#include "common/parallel.hpp"
#include "tests/support/rows.hpp"

namespace srt::test {

struct Trial {
  std::size_t vocab;
  std::size_t rows;
  std::size_t variant;  ///< Picks the dtype, the chain, the tie rule and the k bucket.
  std::uint64_t seed;
  std::int64_t draws = 1;
  bool in_runs = false;       ///< Rows with runs and a large k, in place of every kind of both.
  bool by_proposals = false;  ///< Version 2 of the draw, with top-p alone.
  bool top_k_ties = false;    ///< That tie rule, in place of the variant's.
};

/// What `disagreements` should give.
inline const std::vector<std::string> kNone;

/// Runs the trials on many threads at once, and describes the rows where a route is not the CPU.
inline std::vector<std::string> disagreements(const std::vector<Route>& routes,
                                              const std::vector<Trial>& trials,
                                              std::size_t threads = hardware_threads()) {
  std::mutex mutex;
  std::vector<std::string> found;
  const auto run = [&](std::size_t i) {
    const Trial& trial = trials[i];
    Random random(trial.seed);
    const Dtype dtype = kDtypes[trial.variant % 3];
    const Logits logits = trial.in_runs ? rows_with_runs(trial.rows, trial.vocab, dtype, random)
                                        : varied_rows(trial.rows, trial.vocab, dtype, random,
                                                      trial.seed * trial.rows);
    VariedParameters parameters(trial.rows, trial.vocab, random);
    if (trial.in_runs) {
      for (std::int32_t& k : parameters.top_ks)
        k = random.one_of({100, 200, 600, 1024, 1024, 1536, 3000});
    }
    if (trial.by_proposals) parameters.leave_top_p_alone(random);
    sampling_rt::Spec spec = spec_of(logits, kPresets[trial.variant % 5], trial.variant % 4 == 3);
    if (trial.top_k_ties) spec.ties = SAMPLING_RT_TIES_TOP_K;
    spec.k = std::array{64, 1024, 0}[trial.variant / 3 % 3];
    SampleArgs args = parameters.args();
    args.draws = trial.draws;
    args.draw_version = trial.by_proposals ? 2 : 1;
    const Drawn expected = sample(kCpu, logits, spec, args);
    for (const Route route : routes) {
      const Drawn drawn = sample(route, logits, spec, args);
      const std::lock_guard lock(mutex);
      for (std::size_t at = 0; at < drawn.tokens.size() && found.size() < 20; ++at) {
        const std::size_t row = at / static_cast<std::size_t>(trial.draws);
        if (drawn.tokens[at] == expected.tokens[at] && drawn.status[row] == expected.status[row])
          continue;
        found.push_back((Catch::ReusableStringStream()
                         << spec.to_json() << " seed " << trial.seed << " row " << row << " kind "
                         << (trial.seed * trial.rows + row) % kRowKinds << " blocks "
                         << route.blocks_per_row << " T " << parameters.temperatures[row] << " k "
                         << parameters.top_ks[row] << " p " << parameters.top_ps[row] << " min_p "
                         << parameters.min_ps[row] << ": " << drawn.tokens[at] << ", not "
                         << expected.tokens[at] << "\n")
                            .str());
      }
    }
  };
  parallel_for(trials.size(), run, threads);
  return found;
}

/// The audit of `args.draws` tokens that a route draws from each row.
inline sampling_rt::AuditReport audit_of_draws(Route route, const Logits& logits,
                                               const sampling_rt::Spec& spec, SampleArgs args) {
  Ids tokens(static_cast<std::size_t>(logits.rows * args.draws));
  args.logits = logits.data.data();
  args.batch = logits.rows;
  args.tokens = tokens.data();
  args.blocks_per_row = route.blocks_per_row;
  return route.kernel(spec).audit(args);
}

/// Whether a route draws as the CPU does from a row whose first gather overflows, and whose second
/// leaves a short list. The slots past its end then still hold keys of the first, unless they were
/// cleared.
inline bool agrees_after_second_gather(Route route) {
  std::vector<float> values(20011);
  for (std::size_t pair = 0; pair < 51; ++pair) values[392 * pair] = values[392 * pair + 1] = 10;
  const Logits logits = Logits::of(values, 20011, Dtype::f16);
  sampling_rt::Spec spec = spec_of(logits, "mlx");
  spec.k = 1024;
  const SampleArgs args =
      args_of({.top_k = 100, .draws = static_cast<std::int64_t>(route.trials(5000, 200))});
  return sample(route, logits, spec, args) == sample(kCpu, logits, spec, args);
}

}  // namespace srt::test
