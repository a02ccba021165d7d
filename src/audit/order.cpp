#include "audit/order.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

namespace srt::audit {

Ranks Ranks::within(Ranks other) const {
  return {std::max(first, other.first), std::min(end, other.end)};
}

Order::Order(std::span<const double> logits) {
  for (unsigned token = 0; token < logits.size(); ++token) {
    if (logits[token] > -HUGE_VAL) tokens_.push_back(token);
  }
  std::ranges::stable_sort(tokens_, std::greater{}, [&](unsigned token) { return logits[token]; });
  for (const unsigned token : tokens_) values_.push_back(logits[token]);
  empty_row_ = tokens_.empty();
  if (!empty_row_) return;
  tokens_ = {0};
  values_ = {0};
}

Ranks Order::ties(Rank rank) const {
  const auto equal = std::ranges::equal_range(values_, values_[rank], std::greater{});
  return {static_cast<Rank>(equal.begin() - values_.begin()),
          static_cast<Rank>(equal.end() - values_.begin())};
}

Ranks Order::with_ties(Ranks ranks) const {
  return {ties(ranks.first).first, ties(ranks.end - 1).end};
}

Ranks Order::without_parted_ties(Ranks ranks) const {
  const Ranks head = ties(ranks.first);
  const Ranks tail = ties(ranks.end - 1);
  return {head.first == ranks.first ? head.first : head.end,
          tail.end == ranks.end ? tail.end : tail.first};
}

}  // namespace srt::audit
