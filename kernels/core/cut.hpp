// Any chain of filters as one cut of the order, and the draw from what the cut keeps.
//
// Both are put as questions to a ranking, which gives the Prefix for a Limit at a temperature.
// Answers are exact integers, so how a ranking finds them cannot change a token.
#pragma once

#include "core/options.hpp"
#include "core/order.hpp"
#include "core/request.hpp"

namespace srt {

constexpr u64 kAnyMass = ~0ULL;

/// Tokens are taken in order until they number `count`, weigh `mass`, or fall below `threshold`.
/// The threshold is never -inf, so no prefix holds a masked token or a NaN.
struct Limit {
  u32 count = kAnyCount;
  u64 mass = kAnyMass;
  float threshold = -kLargestFloat;
};

enum class End : u32 {
  reached,    ///< The count or the mass was reached, by the token `last`.
  threshold,  ///< Every token from the threshold up was taken.
  unknown,    ///< The ranking holds only the head of the row, and the prefix runs past it.
};

struct Prefix {
  End end;
  u32 count;
  u64 mass;
  Key last;
};

/// The smallest float that is not below x.
inline float round_up(double x) {
  const auto nearest = static_cast<float>(x);
  return nearest < x ? value_of_ordinal(ordinal_of(nearest) + 1) : nearest;
}

/// ceil(p * mass) for p in (0, 1), and at least 1.
inline u64 fraction_of(u64 mass, float p) {
  const auto fraction = static_cast<u64>(p * 0x1p64F);
  return greater(high_product(mass, fraction) + (mass * fraction != 0 ? 1 : 0), 1ULL);
}

/// A request's filters, on a row whose largest value is known.
struct Filters {
  Limit limit;            ///< Top-k and min-p; top-p too, unless it is pending.
  bool top_p_is_pending;  ///< Top-p still needs the mass of `before_top_p`.
  Limit before_top_p;

  /// The longest prefix that a Cut will ask about.
  [[nodiscard]] Limit widest() const { return top_p_is_pending ? before_top_p : limit; }
};

/// The smallest probability that min-p keeps, for a finite `max`.
inline float min_p_probability(const Request& request, float max) {
  if (request.plain_min_p > 0) return round_up(static_cast<double>(max) * request.plain_min_p);
  u32 low = 1;
  u32 high = bits_of(max);
  while (low < high) {
    const u32 middle = (low + high) / 2;
    if (portable_log_ratio(float_of(middle), max) >= request.min_p_gap) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return float_of(low);
}

/// `row_mass` is read only if the request needs it and `max` is finite. Tokens at +inf share all
/// the mass, which is a filter ahead of every other.
inline Filters filters_of(const Request& request, Chain chain, Values values, float max,
                          u64 row_mass) {
  const bool infinite = max == infinity();
  const float base = infinite ? max : -kLargestFloat;
  const float threshold =
      !request.has_min_p ? base
                         : at_least(values == Values::probs ? min_p_probability(request, max)
                                                            : round_up(max + request.min_p_gap),
                                    base);

  Filters filters{
      {request.top_k, kAnyMass, threshold},
      request.has_top_p() && (infinite || request.filters_before_top_p(chain)),
      {chain.before(Stage::top_k, Stage::top_p) ? request.top_k : kAnyCount, kAnyMass,
       chain.before(Stage::min_p, Stage::top_p) ? threshold : base},
  };
  if (request.has_top_p() && !filters.top_p_is_pending) {
    filters.limit.mass = fraction_of(row_mass, request.top_p);
  }
  return filters;
}

/// A uniform point in [1, mass]. The item whose running mass first reaches it has weight.
inline u64 point_in(u64 mass, u64 random) { return high_product(mass, random) + 1; }

/// What a chain keeps: the tokens up to `last`, which weigh `mass` at the temperature of the draw.
struct Kept {
  Key last;
  u64 mass;

  static Kept only(float value, u32 token) {
    return {key_of(value, token), static_cast<u64>(kFullWeight)};
  }

  /// For probabilities that are weighed against 1, and sum to it.
  static Kept as_given() { return {last_key(), static_cast<u64>(kFullWeight)}; }

  /// For a row with nothing to choose.
  static Kept nothing() { return only(infinity(), 0); }
};

/// Works out what a chain keeps, one question at a time:
///   while (!cut.settled()) cut.answer(ranking.prefix(cut.question(), cut.inv_temp()));
/// The caller asks, so that a kernel holds one copy of its ranking's code.
class Cut {
 public:
  /// `request` and `filters` outlive this.
  Cut(const Request& request, const Filters& filters, Ties ties)
      : request_(request),
        filters_(filters),
        ties_(ties),
        top_p_is_pending_(filters.top_p_is_pending),
        limit_(filters.widest()) {}

  [[nodiscard]] bool settled() const { return settled_; }
  [[nodiscard]] Limit question() const { return limit_; }
  [[nodiscard]] InverseTemperature inv_temp() const {
    return filtered_ ? request_.draw_inv_temp : request_.top_p_inv_temp;
  }

  /// Not for End::unknown.
  void answer(const Prefix& prefix) {
    const bool reached = prefix.end == End::reached;
    const bool exact = request_.exact_top_k;
    const bool by_mass = prefix.mass >= limit_.mass;
    if (ties_ == Ties::all && reached && (!exact || by_mass)) {
      limit_ = {exact ? limit_.count : kAnyCount, kAnyMass, value_of(prefix.last)};
    } else if (ties_ == Ties::top_k && reached && !exact && !by_mass && !filtered_) {
      limit_ = {kAnyCount, limit_.mass, value_of(prefix.last)};
    } else if (top_p_is_pending_) {
      top_p_is_pending_ = false;
      limit_ = {filters_.limit.count, fraction_of(prefix.mass, request_.top_p),
                filters_.limit.threshold};
    } else {  // The kept tokens are known. If temperature comes last, they are weighed once more.
      settled_ = inv_temp() == request_.draw_inv_temp;
      filtered_ = true;
      limit_ = {reached ? prefix.count : kAnyCount, kAnyMass, limit_.threshold};
      kept_ = {reached ? prefix.last : key_of(limit_.threshold, kLastIndex), prefix.mass};
    }
  }

  /// Once settled.
  [[nodiscard]] Kept kept() const { return kept_; }

  /// Once settled: the question whose prefix ends at the drawn token.
  [[nodiscard]] Limit draw(u64 random) const {
    return {kAnyCount, point_in(kept_.mass, random), limit_.threshold};
  }

 private:
  const Request& request_;
  const Filters& filters_;
  Ties ties_;
  bool top_p_is_pending_;
  bool filtered_ = false;
  bool settled_ = false;
  Limit limit_;
  Kept kept_{};
};

}  // namespace srt
