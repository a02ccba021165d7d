#include "audit/stages.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "audit/typical.hpp"

namespace srt::audit {
namespace {

/// The logarithm of a threshold that may be off by `relative` of itself.
Interval log_around(Interval log_threshold, double relative) {
  return {log_threshold.low + std::log1p(-relative), log_threshold.high + std::log1p(relative)};
}

class ChainRun {
 public:
  ChainRun(const Order& order, Ties ties, const RowParameters& asked, const Tolerance& tolerance)
      : order_(order),
        asked_(asked),
        tolerance_(tolerance),
        narrow_ties_(tolerance.any_tie_rule ? Ties::first : ties),
        wide_ties_(tolerance.any_tie_rule ? Ties::all : ties),
        min_keep_(count_of(asked.min_keep)),
        cuts_(Cuts::exactly(std::isinf(order.value(0)) ? order.ties(0) : Ranks{0, order.size()})),
        next_temperature_{asked.temperature, asked.temperature} {}

  Cuts run(const Chain& chain) {
    for (const Stage stage : chain) {
      apply(stage);
      if (greedy_ && next_temperature_.high == 0) return *greedy_;
    }
    if (!greedy_) return cuts_;
    // No stage moves the first survivor toward the head, so the greedy cuts are the earliest.
    return {{greedy_->outer.first, std::max(cuts_.outer.end, greedy_->outer.end)},
            {std::max(cuts_.inner.first, greedy_->inner.first), greedy_->inner.end},
            cuts_.temperature};
  }

 private:
  void apply(Stage stage) {
    switch (stage) {
      case Stage::temperature:
        return scale();
      case Stage::top_k:
        return keep_top_k();
      case Stage::top_p:
        return keep_top_p();
      case Stage::min_p:
        return keep_min_p();
      case Stage::top_n_sigma:
        return keep_top_n_sigma();
      case Stage::typical_p:
        if (asked_.typical_p < 1)
          cuts_ = keep_typical(order_, cuts_, asked_.typical_p, min_keep_, tolerance_);
        return;
      case Stage::epsilon_cutoff:
        return keep_epsilon();
      case Stage::eta_cutoff:
        return keep_eta();
      case Stage::xtc:
        return drop_top_choices();
      case Stage::dynatemp:
        return choose_temperature();
    }
  }

  void scale() {
    if (next_temperature_.low == 0) {
      greedy_ = Cuts{{cuts_.outer.first, cuts_.inner.first + 1},
                     {cuts_.inner.first, cuts_.outer.first + 1}};
    }
    constexpr double kNearZero = 1e-200;
    cuts_.temperature = {std::max(next_temperature_.low, kNearZero), next_temperature_.high};
  }

  void keep_top_k() {
    if (asked_.top_k <= 0) return;
    const bool exact = asked_.exact_top_k && !tolerance_.any_tie_rule;
    const auto end_of = [&](Ranks from, Ties ties) {
      return end_within(from, from.first + count_of(asked_.top_k), ties != Ties::first && !exact);
    };
    end_between(end_of(earliest(), narrow_ties_), end_of(latest(), wide_ties_));
  }

  void keep_top_p() {
    if (asked_.top_p >= 1) return;
    const auto end_of = [&](Ranks from, double temperature, double share, Ties ties) {
      if (share >= 1) return from.end;
      const Weights weights(order_, Cuts::exactly(from, temperature));
      const Rank last = first_failing(from, [&](Rank rank) {
        return weights.of({from.first, rank + 1}).low < share * weights.total().low;
      });
      return end_within(from, last + 1, ties == Ties::all);
    };
    const double slack = tolerance_.mass_share;
    end_between(end_of(earliest(), cuts_.temperature.low, asked_.top_p - slack, narrow_ties_),
                end_of(latest(), cuts_.temperature.high, asked_.top_p + slack, wide_ties_));
  }

  void keep_min_p() {
    if (asked_.min_p <= 0) return;
    const double slack = tolerance_.min_p + tolerance_.min_p_relative * asked_.min_p;
    const Interval log_ratio{std::log(std::max(asked_.min_p - slack, 0.0)),
                             std::log(asked_.min_p + slack)};
    keep_reaching(cuts_.temperature, [&](Rank) { return log_ratio; });
  }

  void keep_top_n_sigma() {
    if (asked_.top_n_sigma <= 0) return;
    Interval sigma = deviation_of(order_, cuts_);
    if (const double slack = tolerance_.deviation; slack > 0) {
      // Squares in f32 underflow and overflow beyond these.
      constexpr double kFinest = 1e-19;
      constexpr double kWidest = 1e17;
      const double spread = order_.depth(cuts_.outer.first, cuts_.outer.end - 1);
      sigma = {sigma.low * (1 - slack) - kFinest,
               spread > kWidest ? HUGE_VAL : sigma.high * (1 + slack) + kFinest};
    }
    keep_reaching({1, 1}, [&](Rank) {
      return Interval{-asked_.top_n_sigma * sigma.high, -asked_.top_n_sigma * sigma.low};
    });
  }

  void keep_epsilon() {
    if (asked_.epsilon_cutoff <= 0) return;
    const double log_epsilon = std::log(asked_.epsilon_cutoff);
    keep_likelier(
        [&](const Sums&) { return log_around({log_epsilon, log_epsilon}, tolerance_.threshold); });
  }

  void keep_eta() {
    if (asked_.eta_cutoff <= 0) return;
    const double log_eta = std::log(asked_.eta_cutoff);
    keep_likelier([&](const Sums& sums) {
      return log_around({std::min(log_eta, log_eta / 2 - sums.entropy.high),
                         std::min(log_eta, log_eta / 2 - sums.entropy.low)},
                        tolerance_.eta_threshold);
    });
  }

  void drop_top_choices() {
    if (asked_.xtc_probability == 0 || asked_.xtc_threshold > 0.5) return;
    const double log_threshold = std::log(asked_.xtc_threshold);
    const Interval threshold = log_around({log_threshold, log_threshold}, tolerance_.threshold);
    Rank soonest = cuts_.outer.end;
    Rank furthest = 0;
    for (const Sums& sums : sums_of(order_, cuts_)) {
      const Rank first = sums.first;
      const Ends choices = ends_reaching(first, cuts_.temperature, as_log_ratio(threshold, sums));
      // The last of the choices is the new first survivor, if that leaves enough.
      const Rank early = std::max(choices.early, first + 1) - 1;
      const Rank late = std::max(choices.late, first + 1) - 1;
      const bool must = min_keep_ == 1 || late + min_keep_ <= cuts_.inner.end;
      const bool may = early + min_keep_ <= cuts_.outer.end;
      soonest = std::min(soonest, must ? early : first);
      furthest = std::max(furthest, may ? std::min(late, cuts_.outer.end - min_keep_) : first);
    }
    cuts_.outer.first = soonest;
    cuts_.inner = {furthest, cuts_.earliest_end(soonest)};
  }

  /// The rule for a single survivor needs no case, since that is drawn at any temperature.
  void choose_temperature() {
    if (asked_.dynatemp_range <= 0 || cuts_.most() == 1) return;
    const double low = std::max(asked_.temperature - asked_.dynatemp_range, 0.0);
    const double high = std::min(asked_.temperature + asked_.dynatemp_range, double{kLargestFloat});
    const auto power_at = [&](double entropy, std::size_t count) {
      const double most = std::log(std::max(static_cast<double>(count), 2.0));
      return std::pow(std::clamp(entropy / most, 0.0, 1.0), asked_.dynatemp_exponent);
    };
    const Interval entropy = entropy_of(order_, cuts_);
    const Interval power{power_at(entropy.low - tolerance_.entropy, cuts_.most()),
                         power_at(entropy.high + tolerance_.entropy, cuts_.fewest())};
    // In f32 a power or a temperature below this may become 0, or act as a larger one.
    constexpr double kUnderflow = 0x1p-124;
    const auto or_zero = [](double x) { return x < kUnderflow ? 0 : x; };
    const double slack = tolerance_.dynamic_temperature;
    next_temperature_ = {or_zero((low + (high - low) * or_zero(power.low)) * (1 - slack)),
                         std::max((low + (high - low) * power.high) * (1 + slack), kUnderflow)};
  }

  // What the stages share.

  /// The least and the greatest that an end may be.
  struct Ends {
    Rank early;
    Rank late;
  };

  /// Top-k and top-p end no earlier than they do from the first of these, and no later than from
  /// the second.
  [[nodiscard]] Ranks earliest() const { return {cuts_.outer.first, cuts_.inner.end}; }
  [[nodiscard]] Ranks latest() const { return {cuts_.inner.first, cuts_.outer.end}; }

  [[nodiscard]] std::size_t count_of(long long given) const {
    return std::min(static_cast<std::size_t>(std::max(given, 1LL)), order_.size());
  }

  /// Where a filter that would end `from` at `end` does so, given min_keep and the ties.
  [[nodiscard]] Rank end_within(Ranks from, Rank end, bool keeps_ties) const {
    end = std::min(std::max(end, from.first + min_keep_), from.end);
    return keeps_ties ? std::min(order_.ties(end - 1).end, from.end) : end;
  }

  void end_between(Rank early, Rank late) {
    cuts_.inner.end = early;
    cuts_.outer.end = late;
  }

  /// From the logarithm of a probability to that of its ratio to the first survivor's.
  static Interval as_log_ratio(Interval log_probability, const Sums& sums) {
    return {log_probability.low + sums.log_mass.low, log_probability.high + sums.log_mass.high};
  }

  /// Where the survivors end whose weight, against that of `first`, reaches a threshold.
  [[nodiscard]] Ends ends_reaching(Rank first, Interval temperature, Interval log_ratio) const {
    const auto end_of = [&](Rank end, double scale, double least) {
      return first_failing({first, end},
                           [&](Rank rank) { return -order_.depth(first, rank) / scale >= least; });
    };
    return {end_of(cuts_.earliest_end(first), temperature.low, log_ratio.high),
            end_of(cuts_.outer.end, temperature.high, log_ratio.low)};
  }

  /// Cuts at log_ratio_of(first survivor), but never above that survivor's value.
  template <class LogRatioOf>
  void keep_reaching(Interval temperature, LogRatioOf log_ratio_of) {
    Ends all{cuts_.outer.end, 0};
    for (Rank first = cuts_.outer.first; first <= cuts_.inner.first; ++first) {
      const Interval log_ratio = log_ratio_of(first);
      const Ends ends = ends_reaching(
          first, temperature, {std::min(log_ratio.low, 0.0), std::min(log_ratio.high, 0.0)});
      all = {std::min(all.early, end_within({first, cuts_.earliest_end(first)}, ends.early,
                                            narrow_ties_ == Ties::all)),
             std::max(all.late,
                      end_within({first, cuts_.outer.end}, ends.late, wide_ties_ == Ties::all))};
    }
    end_between(all.early, all.late);
  }

  /// Cuts at the probability whose logarithm is log_threshold_of(sums).
  template <class LogThresholdOf>
  void keep_likelier(LogThresholdOf log_threshold_of) {
    const std::vector<Sums> by_first = sums_of(order_, cuts_);
    keep_reaching(cuts_.temperature, [&](Rank first) {
      const Sums& sums = by_first[first - cuts_.outer.first];
      return as_log_ratio(log_threshold_of(sums), sums);
    });
  }

  const Order& order_;
  const RowParameters& asked_;
  const Tolerance& tolerance_;
  Ties narrow_ties_;
  Ties wide_ties_;
  std::size_t min_keep_;
  Cuts cuts_;
  Interval next_temperature_;   ///< What the stage `temperature` will apply.
  std::optional<Cuts> greedy_;  ///< Set by that stage, if its temperature may be 0.
};

}  // namespace

Cuts cuts_of(const Order& order, const Chain& chain, Ties ties, const RowParameters& asked,
             const Tolerance& tolerance) {
  if (!asked.valid()) return Cuts::exactly({0, 1});
  return ChainRun(order, ties, asked, tolerance).run(chain);
}

}  // namespace srt::audit
