#include "audit/auditor.hpp"

#include <algorithm>
#include <numeric>

namespace srt::audit {

void Auditor::add(const Reference& reference, std::span<const i64> tokens, u32 pool) {
  const std::vector<std::uint64_t> by_rank = count_by_rank(reference, tokens);
  const auto draws = static_cast<double>(tokens.size());
  report_.draws += tokens.size();
  report_.divergences += tokens.size() - by_rank[0];
  report_.expected_divergences += draws * (1 - reference.greedy_probability());
  report_.allowed_mean += draws * static_cast<double>(reference.admissible().size());
  all_greedy_ = all_greedy_ && reference.is_greedy();
  if (reference.certain() > 0) test_row(reference, by_rank, tokens.size(), pools_[pool]);
}

Report Auditor::finish() {
  if (report_.draws > 0) report_.allowed_mean /= static_cast<double>(report_.draws);
  Fit by_id;
  for (const auto& [index, pool] : pools_) {
    pool.ids.test(by_id);
    fit_.test(pool.first_token);
    for (const Occurrences& head : pool.heads) fit_.test(head);
    imagine_greedy(pool.first_token);
  }
  // Each kind of event gets half of the chance of a false alarm, since those by id are far more.
  report_.p_value = std::min({2 * fit_.p_value(), 2 * by_id.p_value(), 1.0});
  report_.conclusive =
      report_.draws > 0 && (all_greedy_ || 2 * fit_.p_value_of(greedy_bound_) < kSignificance);
  return report_;
}

std::vector<std::uint64_t> Auditor::count_by_rank(const Reference& reference,
                                                  std::span<const i64> tokens) {
  std::vector<std::uint64_t> by_token(vocab_);
  for (const i64 token : tokens) {
    ++(token >= 0 && token < vocab_ ? by_token[static_cast<std::size_t>(token)]
                                    : report_.out_of_range);
  }
  std::vector<std::uint64_t> by_rank;
  for (const unsigned token : reference.admissible())
    by_rank.push_back(std::exchange(by_token[token], 0));
  report_.violations += std::reduce(by_token.begin(), by_token.end());
  return by_rank;
}

void Auditor::test_row(const Reference& reference, const std::vector<std::uint64_t>& by_rank,
                       std::size_t draws, Pool& pool) {
  std::vector<std::uint64_t> running(by_rank.size() + 1);
  std::partial_sum(by_rank.begin(), by_rank.end(), running.begin() + 1);
  const auto add = [&](Occurrences& to, std::size_t first, std::size_t end) -> Occurrences& {
    to.add(draws, running[end] - running[first], reference.probability(first, end));
    return to;
  };
  const auto alone = [&](std::size_t first, std::size_t end) {
    Occurrences occurrences;
    return add(occurrences, first, end);
  };
  pool.ids.add(reference, by_rank, draws);
  add(pool.first_token, 0, 1);
  for (std::size_t i = 0; i < kShares.size(); ++i)
    add(pool.heads[i], 0, reference.quantile(kShares[i]));
  if (draws == 1) return;

  for (const double share : kShares) fit_.test(alone(0, reference.quantile(share)));
  for (std::size_t rank = 0; rank < std::min(reference.certain(), draws); ++rank)
    fit_.test(alone(rank, rank + 1));
  imagine_greedy(alone(0, 1));
}

void Auditor::imagine_greedy(Occurrences first_token) {
  first_token.observed = first_token.trials;
  greedy_bound_ = std::min(greedy_bound_, first_token.tail_bound());
}

}  // namespace srt::audit
