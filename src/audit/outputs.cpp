#include "audit/outputs.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

namespace srt::audit {
namespace {

/// Logits at a temperature, and their reference.
class Described {
 public:
  Described(const std::vector<double>& logits, const Reference& ranked, double temperature)
      : logits_(logits),
        ranked_(ranked),
        order_(ranked.admissible()),
        temperature_(temperature),
        top_(logits[order_[0]]),
        fewest_(empty() ? 0 : ranked.kept().first),
        most_(empty() ? 0 : ranked.kept().second),
        places_(logits.size()) {
    for (std::size_t i = 0; i < order_.size() && !empty(); ++i) places_[order_[i]] = i + 1;
    entropies_ = std::minmax({entropy_of_first(fewest_), entropy_of_first(most_)});
  }

  [[nodiscard]] bool empty() const { return !(top_ > -HUGE_VAL); }

  /// For a token, or for -1.
  [[nodiscard]] bool has_logprob(i64 token, double given) const {
    if (token < 0) return given == -HUGE_VAL;
    const double below = log_weight(static_cast<std::size_t>(token));
    if (below < -kLargestFloat) return given <= -kLargestFloat;
    const Interval log_mass = ranked_.log_mass();
    const double slack = 1e-5 * std::max(1.0, log_mass.high - below);
    return given >= below - log_mass.high - slack && given <= below - log_mass.low + slack;
  }

  [[nodiscard]] bool admits(i64 token) const {
    return token >= 0 && token < std::ssize(places_) &&
           places_[static_cast<std::size_t>(token)] != 0;
  }

  /// For a token that it admits.
  [[nodiscard]] bool has_rank(i64 token, i64 given, bool counts_ties) const {
    const std::size_t place = places_[static_cast<std::size_t>(token)];
    if (!counts_ties) return std::cmp_equal(given, place);
    const auto tied = static_cast<std::size_t>(
        std::ranges::partition_point(
            order_, [&](unsigned other) { return logits_[other] >= logits_[order_[place - 1]]; }) -
        order_.begin());
    return std::cmp_greater_equal(given, std::min(tied, fewest_)) &&
           std::cmp_less_equal(given, std::min(tied, most_));
  }

  /// In a list of the first tokens.
  [[nodiscard]] bool has_at(std::size_t place, i64 id) const {
    return id == -1 ? place >= fewest_ : place < most_ && id == order_[place];
  }

  [[nodiscard]] bool has_count(i64 count) const {
    return std::cmp_greater_equal(count, fewest_) && std::cmp_less_equal(count, most_);
  }

  /// Whether its bits are those of the first `count` tokens, and that many may be kept.
  [[nodiscard]] bool has_mask(const u32* mask, i64 count) const {
    return has_count(count) &&
           std::all_of(order_.begin(), order_.begin() + count,
                       [&](unsigned token) { return (mask[token / 32] >> token % 32 & 1) != 0; });
  }

  [[nodiscard]] bool has_entropy(double given) const {
    const double slack = 1e-5 * std::max(1.0, entropies_.second);
    return given >= entropies_.first - slack && given <= entropies_.second + slack;
  }

 private:
  [[nodiscard]] double log_weight(std::size_t token) const {
    return logits_[token] == top_ ? 0 : (logits_[token] - top_) / temperature_;
  }

  [[nodiscard]] double entropy_of_first(std::size_t count) const {
    double mass = 0;
    double moment = 0;
    for (std::size_t i = 0; i < count; ++i) {
      const double weight = std::exp(log_weight(order_[i]));
      mass += weight;
      moment -= weight > 0 ? weight * log_weight(order_[i]) : 0;
    }
    return count == 0 ? 0 : std::log(mass) + moment / mass;
  }

  const std::vector<double>& logits_;
  const Reference& ranked_;
  const std::vector<unsigned>& order_;
  double temperature_;
  double top_;
  std::size_t fewest_;  ///< Of the tokens that are kept, as is the next.
  std::size_t most_;
  std::vector<std::size_t> places_;  ///< From 1, and 0 for a token that is not admissible.
  std::pair<double, double> entropies_;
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

bool outputs_hold(const Spec& spec, const SampleParams& params, u32 row,
                  const std::vector<double>& logits, const Reference& reference) {
  const RowInputs inputs = params.inputs_at(row);
  const RowParameters asked = parameters_of(params, inputs);
  const double temperature = asked.valid() && asked.temperature > 0 ? asked.temperature : 1;
  const Described cut(logits, reference, temperature);
  const auto draws_hold = [&](const Described& described) {
    for (u32 draw = 0; draw < params.draws; ++draw) {
      const u32 output = row * params.draws + draw;
      const i64 token = cut.empty() ? -1 : token_at(params, row, draw);
      if (!cut.empty() && !described.admits(token)) return false;
      if (!logprobs_hold(params, output, token, described) ||
          !kept_set_holds(params, output, spec.vocab, cut))
        return false;
    }
    return true;
  };
  if (spec.logprobs == Logprobs::scaled)
    return draws_hold({logits, Reference::uncut(logits, temperature), temperature});
  if (spec.logprobs != Logprobs::raw) return draws_hold(cut);
  const std::vector<double> raw =
      logits_of(spec, params.logits, {inputs.offset, {}, {}, Preparation::none(), {}, {}, false});
  return draws_hold({raw, Reference::uncut(raw, 1), 1});
}

}  // namespace srt::audit
