#include "audit/outputs.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

namespace srt::audit {
namespace {

/// The distributions that some cuts of a row give.
class Described {
 public:
  /// Only the tokens of `admissible` may be drawn.
  Described(const Order& order, const Cuts& cuts, Ranks admissible, u32 vocab)
      : order_(order),
        cuts_(cuts),
        fewest_(empty() ? 0 : cuts.fewest()),
        mass_(Weights(order, cuts).total()),
        entropy_(entropy_of(order, cuts)),
        ranks_(vocab, kNoRank) {
    for (Rank rank = admissible.first; rank < admissible.end && !empty(); ++rank)
      ranks_[order.token(rank)] = rank;
  }

  [[nodiscard]] bool empty() const { return order_.is_empty_row(); }

  [[nodiscard]] bool admits(i64 token) const {
    return token >= 0 && token < std::ssize(ranks_) && rank_of(token) != kNoRank;
  }

  /// For a token that it admits, or for -1.
  [[nodiscard]] bool has_logprob(i64 token, double given) const {
    if (token < 0) return given == -HUGE_VAL;
    const Rank rank = rank_of(token);
    const auto [cold, hot] = cuts_.temperature;
    if (order_.depth(cuts_.inner.first, rank) / hot > kLargestFloat) return given <= -kLargestFloat;
    const double depth = order_.depth(cuts_.outer.first, rank);
    const auto slack = [&](double temperature) {
      return 1e-5 * std::max(1.0, std::log(mass_.high) + depth / temperature);
    };
    const double least = -depth / cold - std::log(mass_.high) - slack(cold);
    const double most = mass_.low > 0 ? -depth / hot - std::log(mass_.low) + slack(hot) : 0;
    return (given >= least || depth / cold > kLargestFloat) && given <= most;
  }

  /// For a token that it admits.
  [[nodiscard]] bool has_rank(i64 token, i64 given, bool counts_ties) const {
    const Rank rank = rank_of(token);
    if (!counts_ties) return is_count_up_to(given, rank + 1, rank + 1);
    const Rank tied = order_.ties(rank).end;
    return is_count_up_to(given, std::min(tied, cuts_.inner.end), std::min(tied, cuts_.outer.end));
  }

  /// In a list of the first tokens.
  [[nodiscard]] bool has_at(std::size_t place, i64 id) const {
    if (id == -1) return place >= fewest_;
    return admits(id) && rank_of(id) < cuts_.outer.end &&
           has_rank(id, static_cast<i64>(place) + 1, false);
  }

  [[nodiscard]] bool has_count(i64 count) const {
    return empty() ? count == 0 : is_count_up_to(count, cuts_.inner.end, cuts_.outer.end);
  }

  /// Whether its bits, of which `count` are set, are those of a cut.
  [[nodiscard]] bool has_mask(const u32* mask, i64 count) const {
    if (empty()) return count == 0;
    const auto is_set = [&](Rank rank) {
      return (mask[order_.token(rank) / 32] >> order_.token(rank) % 32 & 1) != 0;
    };
    Ranks run{cuts_.outer.first, 0};
    while (run.first < cuts_.inner.first && !is_set(run.first)) ++run.first;
    for (run.end = run.first; run.end < cuts_.outer.end && is_set(run.end);) ++run.end;
    return run.end >= cuts_.earliest_end(run.first) && std::cmp_equal(run.size(), count);
  }

  [[nodiscard]] bool has_entropy(double given) const {
    const double slack = 1e-5 * std::max(1.0, entropy_.high);
    return given >= entropy_.low - slack && given <= entropy_.high + slack;
  }

 private:
  static constexpr Rank kNoRank = ~Rank{0};

  [[nodiscard]] Rank rank_of(i64 token) const { return ranks_[static_cast<std::size_t>(token)]; }

  /// Whether that many ranks may lie from the first survivor up to an end from `early` to `late`.
  [[nodiscard]] bool is_count_up_to(i64 count, Rank early, Rank late) const {
    return count > 0 && std::cmp_greater_equal(count, Ranks{cuts_.inner.first, early}.size()) &&
           std::cmp_less_equal(count, Ranks{cuts_.outer.first, late}.size());
  }

  const Order& order_;
  Cuts cuts_;
  std::size_t fewest_;  ///< Of the tokens that are kept.
  Interval mass_;
  Interval entropy_;
  std::vector<Rank> ranks_;  ///< By token.
};

/// `token` is -1 if the row had nothing to choose.
bool logprobs_hold(const SampleParams& params, u64 output, i64 token, const Described& described) {
  const LogprobOutputs& given = params.logprobs;
  if (given.logprob != nullptr && !described.has_logprob(token, given.logprob[output]))
    return false;
  if (given.rank != nullptr) {
    const i64 rank = id_at(given.rank, params.wide_tokens, output);
    if (token < 0 ? rank != -1 : !described.has_rank(token, rank, given.ranks_ties)) return false;
  }
  for (u32 i = 0; i < given.top_count; ++i) {
    const u64 at = output * given.top_count + i;
    const i64 id = id_at(given.top_ids, params.wide_tokens, at);
    if (!described.has_at(i, id) || !described.has_logprob(id, given.top_logprobs[at]))
      return false;
  }
  return given.entropy == nullptr || described.has_entropy(given.entropy[output]);
}

bool kept_set_holds(const SampleParams& params, u32 output, u32 vocab, const Described& cut) {
  const KeptOutputs& given = params.kept;
  std::optional<i64> count;
  if (given.count != nullptr) count = id_at(given.count, params.wide_tokens, output);
  if (count && !cut.has_count(*count)) return false;
  for (u32 i = 0; i < given.width; ++i) {
    const i64 id = id_at(given.ids, params.wide_tokens, u64{output} * given.width + i);
    if (!cut.has_at(i, id) || (count && (id != -1) != (i < *count))) return false;
  }
  const u32* mask = params.kept_mask(output, vocab);
  if (mask == nullptr) return true;
  const i64 bits = std::transform_reduce(mask, mask + divide_up(vocab, 32U), i64{0}, std::plus{},
                                         [](u32 word) { return std::popcount(word); });
  return bits == count.value_or(bits) && cut.has_mask(mask, bits);
}

}  // namespace

bool outputs_hold(const Spec& spec, const SampleParams& params, u32 row, std::span<const u32> draws,
                  const Reference& reference) {
  std::vector<Described> outcomes;
  for (const Outcome& outcome : reference.outcomes())
    outcomes.emplace_back(reference.order(), outcome.cuts, outcome.admissible, spec.vocab);

  const auto draws_hold = [&](const Described* uncut) {
    return std::ranges::all_of(draws, [&](u32 draw) {
      return std::ranges::any_of(outcomes, [&](const Described& cut) {
        const Described& described = uncut != nullptr ? *uncut : cut;
        const u32 output = row * params.draws + draw;
        const i64 token = cut.empty() ? -1 : token_at(params, row, draw);
        return (cut.empty() || described.admits(token)) &&
               logprobs_hold(params, output, token, described) &&
               kept_set_holds(params, output, spec.vocab, cut);
      });
    });
  };
  const auto uncut_holds = [&](const Order& order, double temperature) {
    const Ranks all{0, order.size()};
    const Described uncut(order, Cuts::exactly(all, temperature), all, spec.vocab);
    return draws_hold(&uncut);
  };
  const RowInputs inputs = params.inputs_at(row);
  if (spec.logprobs == Logprobs::scaled) {
    const RowParameters asked = parameters_of(params, inputs);
    return uncut_holds(reference.order(),
                       asked.valid() && asked.temperature > 0 ? asked.temperature : 1);
  }
  if (spec.logprobs != Logprobs::raw) return draws_hold(nullptr);
  const RowInputs unedited{inputs.offset, {}, {}, Preparation::none(), {}, {}, false};
  return uncut_holds(Order(logits_of(spec, params.logits, unedited)), 1);
}

}  // namespace srt::audit
