// Counts tokens against their rows' references, and tests the counts.
#pragma once

#include <array>
#include <map>

#include "audit/audit.hpp"
#include "audit/id_counts.hpp"

namespace srt::audit {

/// Shares of the probability at which the observed and expected distributions are compared.
inline constexpr std::array kShares{0.02, 0.1, 0.2, 0.3,  0.4,  0.5,  0.6,
                                    0.7,  0.8, 0.9, 0.95, 0.99, 0.999};

class Auditor {
 public:
  explicit Auditor(u32 vocab) : vocab_(vocab) {}

  /// Draws from one row. The rows of a `pool` are tested together.
  void add(const Reference& reference, std::span<const i64> tokens, u32 pool = 0);

  /// For an output that is wrong whatever its token.
  void add_violation() { ++report_.violations; }

  Report finish();

 private:
  struct Pool {
    Occurrences first_token;
    std::array<Occurrences, kShares.size()> heads;
    IdCounts ids;
  };

  /// How often each admissible token was drawn. The others are counted in the report.
  std::vector<std::uint64_t> count_by_rank(const Reference& reference, std::span<const i64> tokens);

  /// With several draws the row is also tested alone, since errors in different rows could cancel.
  void test_row(const Reference& reference, const std::vector<std::uint64_t>& by_rank,
                std::size_t draws, Pool& pool);

  /// Notes how far off a sampler that is always greedy would have been.
  void imagine_greedy(Occurrences first_token);

  u32 vocab_;
  Report report_;
  Fit fit_;  ///< Of the events by rank.
  std::map<u32, Pool> pools_;
  bool all_greedy_ = true;
  double greedy_bound_ = 1;
};

}  // namespace srt::audit
