// The tokens, reports and scores of seeded batches, by some routes and by the CPU.
#pragma once

#include <mutex>

#include "tests/support/agreement.hpp"
#include "tests/support/scored.hpp"

namespace srt::test {

inline constexpr std::array kReportWidths{Widths{3, 0}, Widths{33, 40, true}, Widths{1024, 2500}};

/// Where a route is not the CPU, or `score` is not `sample`.
inline std::vector<std::string> faults_in(const std::vector<Route>& routes,
                                          const Combination& wanted, std::uint64_t seed) {
  const ReportingBatch batch(wanted, seed);
  std::vector<std::string> faults;
  for (const Widths widths : kReportWidths) {
    const auto [drawn, reported] = batch.sampled(kCpu, widths);
    const bool scores = wanted.logprobs != SAMPLING_RT_LOGPROBS_NONE;
    const Ids many = tokens_to_score(batch, drawn.tokens, widths.top > 32 ? 128 : 5);
    const std::optional<Scored> expected =
        scores ? std::optional(scored(kCpu, batch, widths, many, true)) : std::nullopt;
    for (const Route route : routes) {
      const auto note = [&](const std::string& what, const std::string& difference) {
        if (difference.empty()) return;
        faults.push_back((Catch::ReusableStringStream()
                          << batch.spec.to_json() << " top " << widths.top << " blocks "
                          << route.blocks_per_row << ", " << what << ": " << difference << "\n")
                             .str());
      };
      const auto [own_drawn, own] = batch.sampled(route, widths);
      note("sample", own_drawn == drawn ? own.difference(reported) : "tokens");
      if (!expected) continue;
      const Scored one = scored(route, batch, widths, drawn.tokens);
      note("score", one.status == drawn.status ? one.reported.difference(reported) : "status");
      const Scored several = scored(route, batch, widths, many, true);
      note("score of several", several.status != expected->status ? "status"
                               : several.gradient != expected->gradient
                                   ? "gradient"
                                   : several.reported.difference(expected->reported));
    }
  }
  return faults;
}

inline std::vector<std::string> faults_in(const std::vector<Route>& routes,
                                          const std::vector<Combination>& all,
                                          std::size_t threads) {
  std::mutex mutex;
  std::vector<std::string> faults;
  const auto run = [&](std::size_t i) {
    const std::vector<std::string> own = faults_in(routes, all[i], 50 + i);
    const std::lock_guard lock(mutex);
    faults.insert(faults.end(), own.begin(), own.end());
  };
  parallel_for(all.size(), run, threads);
  return faults;
}

}  // namespace srt::test
