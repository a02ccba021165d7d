#include "audit/reference.hpp"

#include <algorithm>

namespace srt::audit {
namespace {

Outcome outcome_of(double chance, const Order& order, const Chain& chain, Ties ties,
                   const RowParameters& asked, const Tolerance& tolerance) {
  const Cuts cuts = cuts_of(order, chain, ties, asked, tolerance);
  const Cuts exact = cuts_of(order, chain, ties, asked, {});
  const Weights exact_weights(order, Cuts::exactly(exact.outer, exact.temperature.high));
  if (tolerance.any_tie_rule) {
    const Cuts tied{order.with_ties(cuts.outer), cuts.inner, cuts.temperature};
    return {chance,        cuts,         tied.outer, order.without_parted_ties(cuts.inner),
            {order, tied}, exact_weights};
  }
  Tolerance with_any_ties = tolerance;
  with_any_ties.any_tie_rule = true;
  const Ranks admissible = order.with_ties(cuts_of(order, chain, ties, asked, with_any_ties).outer);
  return {chance, cuts, admissible, cuts.inner, {order, cuts}, exact_weights};
}

}  // namespace

Reference::Reference(std::span<const double> logits, const Chain& chain, Ties ties,
                     RowParameters parameters, Tolerance tolerance)
    : order_(logits), slack_(tolerance.probability) {
  const bool valid = parameters.valid();
  const double xtc = valid ? parameters.xtc_probability : 0;
  for (const bool acts : {false, true}) {
    if (valid) parameters.xtc_probability = acts ? 1 : 0;
    if (const double chance = acts ? xtc : 1 - xtc; chance > 0)
      outcomes_.push_back(outcome_of(chance, order_, chain, ties, parameters, tolerance));
  }
  greedy_ = !valid || (parameters.temperature == 0 && parameters.dynatemp_range == 0 &&
                       outcomes_.front().cuts.outer.first == outcomes_.back().cuts.outer.first);

  for (Rank rank = 0; rank < order_.size(); ++rank) {
    const auto admits = [&](const Outcome& outcome) { return outcome.admissible.contains(rank); };
    const auto keeps = [&](const Outcome& outcome) { return outcome.certain.contains(rank); };
    if (std::ranges::none_of(outcomes_, admits)) continue;
    ranks_.push_back(rank);
    admissible_.push_back(order_.token(rank));
    if (std::ranges::any_of(outcomes_, keeps)) certain_ = ranks_.size();
  }
}

Interval Reference::probability(std::size_t first, std::size_t end) const {
  const Interval exact = share(first, end);
  return {std::max(exact.low - slack_, 0.0), std::min(exact.high + slack_, 1.0)};
}

Interval Reference::share(std::size_t first, std::size_t end) const {
  Interval sum{0, 0};
  for (const Outcome& outcome : outcomes_) {
    const Interval own =
        outcome.possible.share({ranks_[first], ranks_[end - 1] + 1}, outcome.certain);
    sum = {sum.low + outcome.chance * own.low, sum.high + outcome.chance * own.high};
  }
  return sum;
}

double Reference::greedy_probability() const { return excess(0, 0); }

std::size_t Reference::quantile(double share) const {
  const std::size_t last =
      first_failing({0, certain_}, [&](std::size_t place) { return excess(place, share) < 0; });
  return std::min(last + 1, certain_);
}

double Reference::excess(std::size_t place, double share) const {
  double sum = 0;
  for (const Outcome& outcome : outcomes_) {
    const double total = outcome.exact.total().low;
    sum += outcome.chance * (outcome.exact.of({0, ranks_[place] + 1}).low - share * total) / total;
  }
  return sum;
}

}  // namespace srt::audit
