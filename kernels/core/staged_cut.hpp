// The cut of a row that has extra stages on. It has two ends, since typical-p and XTC drop tokens
// from the head of the order. It puts the same questions to the same rankings as a plain Cut, but
// takes the stages one at a time, since most of them depend on the sums of what is left.
#pragma once

#include "core/cut.hpp"
#include "core/measure.hpp"
#include "core/stages.hpp"

namespace srt {

/// What a chain has left: the tokens from `first` to `kept.last`.
struct Survivors {
  Key first;  ///< It has the first survivor's value. No token that was dropped comes after it.
  u32 dropped;
  float temperature;
  float threshold;  ///< No survivor is below it.
  bool open;        ///< They go on to the end of the row, and are summed and drawn by tiles.
  Kept kept;

  [[nodiscard]] Measure weights() const {
    return {Quantity::weight, InverseTemperature::of(temperature), value_of(first)};
  }

  /// Unless they are open: the question whose prefix, by `weights`, ends at the drawn token.
  [[nodiscard]] Limit draw(u64 random) const {
    return {kAnyCount, point_in(kept.mass, random) + dropped * static_cast<u64>(kFullWeight),
            threshold};
  }
};

/// A `Ranking` has these members:
///   Prefix prefix(Limit, const Measure&)                    which never gives End::unknown
///   Totals totals(TileSums, InverseTemperature, Key first)  by tiles, of the row from `first` on
///   bool kHoldsTopK
/// That says that it holds only what a leading top-k keeps, as Request::top_k has it. It then adds
/// up the measure that it was last told to weigh(), and any other only by sum(count, measure).
///
/// Counts here are from the start of the order, and masses are from the first survivor.
template <class Weigher, class Ranking>
class StagedCut {
 public:
  /// For a row of logits that is not empty. `stages` and `ranking` outlive this.
  StagedCut(const Stages& stages, Ties ties, float max, Ranking& ranking)
      : stages_(stages),
        ranking_(ranking),
        ties_(ties),
        first_(key_of(max, 0)),
        weights_{Quantity::weight, InverseTemperature::of(1), max},
        next_temperature_(stages.temperature) {
    if (max == infinity()) {  // Those tokens share all the mass.
      bound(max);
      outer_ = limit_;
    }
  }

  Survivors run(Chain chain) {
    SRT_UNROLLED
    for (u32 i = 0; i < kStageCount; ++i) {
      const Stage stage = chain.stages[i];
      if (i >= chain.size) break;
      // The compiler then leaves out what such a row cannot do.
      if (Ranking::kHoldsTopK && chain.before(stage, Stage::top_k) && stage != Stage::temperature &&
          stage != Stage::top_n_sigma)
        continue;
      if ((Ranking::kHoldsTopK && stage == Stage::top_k) || (stages_.has(stage) && !greedy_))
        apply(stage);
    }
    const u64 mass = totals(TileSums::mass).mass;
    return {first_, dropped_, temperature_, limit_.threshold, open_, {last_, mass}};
  }

 private:
  static constexpr double kLog2 = 0x1.62e42fefa39efp-1;

  void apply(Stage stage) {
    switch (stage) {
      case Stage::temperature:
        return scale();
      case Stage::top_k:
        return keep_first(greater(stages_.top_k, stages_.min_keep),
                          ties_ == Ties::first || stages_.exact_top_k);
      case Stage::top_p:
        return keep_nucleus();
      case Stage::min_p:
        return bound(at_log_ratio(portable_log(stages_.min_p)));
      case Stage::top_n_sigma:
        return keep_within_sigmas();
      case Stage::typical_p:
        return keep_typical();
      case Stage::epsilon_cutoff:
        return bound(
            at_log_ratio(portable_log(stages_.epsilon_cutoff) + log_mass(totals(TileSums::mass))));
      case Stage::eta_cutoff:
        return keep_above_eta();
      case Stage::xtc:
        return exclude_top_choices();
      case Stage::dynatemp:
        return adapt_temperature();
    }
  }

  // The stages.

  void scale() {
    greedy_ = next_temperature_ == 0;
    if (greedy_) return keep_first(1, true);
    temperature_ = next_temperature_;
    weights_.inv_temp = InverseTemperature::of(temperature_);
    mass_ = 0;
  }

  void keep_nucleus() {
    settle(fraction_of(totals(TileSums::mass).mass, stages_.top_p), ties_ == Ties::all);
  }

  void keep_within_sigmas() {
    const double gap =
        stages_.top_n_sigma * (open_ ? totals(TileSums::spread).deviation : deviation());
    bound(gap < infinity() ? round_up(anchor() - gap) : -kLargestFloat);
  }

  void keep_above_eta() {
    const Totals all = totals(TileSums::entropy);
    const double log_eta = portable_log(stages_.eta_cutoff);
    bound(at_log_ratio(lesser(log_eta + log_mass(all), log_eta / 2 - mean_surprise(all))));
  }

  void exclude_top_choices() {
    const float least = stages_.xtc_threshold;
    const double log_ratio =
        log_mass(totals(TileSums::mass)) + portable_log(at_least(least, 0x1p-149F));
    if (log_ratio > 0) return;
    const float threshold =
        at_least(least > 0 ? at_log_ratio(log_ratio) : -infinity(), limit_.threshold);
    const u32 last = ask({limit_.count, kAnyMass, threshold}).count - 1;
    if (last > dropped_ && has_tokens(last + stages_.min_keep)) drop(last);
  }

  void adapt_temperature() {
    const Totals all = totals(TileSums::entropy);
    if (all.count < 2) return;
    const float share = saturated(static_cast<float>((mean_surprise(all) + log_mass(all)) /
                                                     portable_log(static_cast<float>(all.count))));
    const float exponent = stages_.dynatemp_exponent;
    const float bits = share > 0 ? exponent * portable_log(share) * 0x1.715476p0F : -infinity();
    const float power = exponent == 0 ? 1 : bits < -125 ? 0 : PortableExp2::of_product(bits, 1);
    const float low = at_least(stages_.temperature - stages_.dynatemp_range, 0);
    const float high = lesser(stages_.temperature + stages_.dynatemp_range, kLargestFloat);
    next_temperature_ = lesser(fused(high - low, power, low), high);
  }

  /// Typical-p keeps the values within the least radius of the mean value that has enough tokens
  /// and mass. Leaving out more of the head shortens the radius above the mean and lengthens it
  /// below, so a search finds where the two cross. Usually nothing is left out.
  void keep_typical() {
    const Totals all = totals(TileSums::entropy);
    if (anchor() == infinity()) return;
    const double mean = anchor() - temperature_ * mean_surprise(all);
    const u64 wanted = fraction_of(all.mass, stages_.typical_p);
    float lowest = limit_.threshold;
    Band best{anchor(), lowest};
    double radius = infinity();
    SRT_ROLLED
    for (u32 low = 0, high = kAnyCount; low < high;) {
      const u32 left_out = high == kAnyCount ? greater(2 * low, 1U) - 1 : (low + high) / 2;
      const Band found = values_after(left_out, wanted, all.mass, lowest);
      const double above = found.high - mean;
      const double below = mean - found.low;
      if (greater(above, below) < radius) {
        radius = greater(above, below);
        best = found;
      }
      if (left_out == 0) lowest = clamped(round_up(mean - radius), lowest, anchor());
      if (below >= above) {
        high = left_out;
      } else {
        low = left_out + 1;
      }
    }
    // The ends that were found stay in, however the radius was rounded.
    const float highest = greater(best.high, -round_up(-mean - radius));
    if (highest < anchor()) drop(ask({kAnyCount, kAnyMass, next_above(highest)}).count);
    bound(lesser(best.low, round_up(mean - radius)));
  }

  struct Band {
    float high;
    float low;  ///< -inf if there are not enough tokens.
  };

  /// Those of the fewest survivors, after the first `left_out`, that number min_keep and weigh
  /// `wanted`. It looks no lower than `lowest`. All the survivors weigh `total`.
  Band values_after(u32 left_out, u64 wanted, u64 total, float lowest) {
    Band values{anchor(), -infinity()};
    const u32 start = dropped_ + left_out;
    const u32 end = start + stages_.min_keep;
    if (end > limit_.count) return values;
    if (left_out != 0) {
      const Prefix head = ask({start + 1, kAnyMass, lowest});
      if (head.end != End::reached) return values;
      values.high = value_of(head.last);
      wanted += head.mass - weights_.template of<Weigher>(values.high);
    }
    if (wanted > total) return values;
    Prefix found = ask({limit_.count, wanted, lowest});
    if (found.mass < wanted) return values;
    if (found.count < end) found = ask({end, kAnyMass, lowest});
    if (found.end == End::reached) values.low = value_of(found.last);
    return values;
  }

  // Moving the ends. The last end moves without a question, so several stages may share one.

  void keep_first(u32 count, bool splits_ties) {
    limit_.count = lesser(limit_.count, dropped_ + count);
    if (splits_ties) outer_.count = lesser(outer_.count, limit_.count);
    open_ = false;
    mass_ = 0;
  }

  /// It keeps the first survivor, however high the threshold is.
  void bound(float threshold) {
    limit_.threshold = clamped(threshold, limit_.threshold, anchor());
    open_ = false;
    mass_ = 0;
  }

  /// Leaves the survivors that come after the first `count` tokens of the order.
  void drop(u32 count) {
    first_ = ask({count + 1, kAnyMass, limit_.threshold}).last;
    weights_.anchor = value_of(first_);
    dropped_ = count;
    mass_ = 0;
  }

  /// Finds the last survivor, which may be the one that reaches `mass`. It looks further if
  /// min_keep or the ties say so. One loop asks, so that a kernel holds one copy of the question.
  void settle(u64 mass, bool keeps_ties) {
    u32 least = lesser(dropped_ + stages_.min_keep, outer_.count);
    Limit limit{limit_.count, mass, limit_.threshold};
    Prefix found{};
    SRT_ROLLED
    while (true) {
      found = ask(limit);
      if (found.count < least) {
        limit = {least, kAnyMass, outer_.threshold};
        keeps_ties = ties_ == Ties::all;
      } else if (keeps_ties && found.end == End::reached && found.count < outer_.count) {
        limit = {outer_.count, kAnyMass, value_of(found.last)};
        keeps_ties = false;
      } else {
        break;
      }
      least = 0;
    }
    limit_ = outer_ = {found.count, kAnyMass, limit.threshold};
    last_ = found.end == End::reached ? found.last : key_of(limit.threshold, kLastIndex);
    mass_ = found.mass;
    open_ = false;
  }

  // Questions.

  /// By weight. If it needs a mass, `totals` has come since the first survivor or the temperature
  /// last changed.
  Prefix ask(Limit limit) {
    const u64 of_dropped = dropped_ * static_cast<u64>(kFullWeight);
    if (limit.mass != kAnyMass) limit.mass += of_dropped;
    Prefix found = ranking_.prefix(limit, weights_);
    found.mass -= of_dropped;
    return found;
  }

  /// Of the survivors, once they are settled.
  u64 sum(const Measure& measure) {
    const u64 of_dropped = dropped_ * measure.of_dropped();
    if constexpr (Ranking::kHoldsTopK) {
      return ranking_.sum(limit_.count, measure) - of_dropped;
    } else {
      return ranking_.prefix(limit_, measure).mass - of_dropped;
    }
  }

  Totals totals(TileSums sums) {
    if (open_) return ranking_.totals(sums, weights_.inv_temp, first_);
    if (mass_ == 0) {
      if constexpr (Ranking::kHoldsTopK) ranking_.weigh(weights_);
      settle(kAnyMass, ties_ != Ties::first);
    }
    const Measure moments{Quantity::moment, weights_.inv_temp, anchor()};
    return {mass_, sums == TileSums::entropy ? sum(moments) : 0, limit_.count - dropped_, 0};
  }

  /// Of survivors that are not open.
  double deviation() {
    if (anchor() == infinity()) return 0;
    const double count = totals(TileSums::mass).count * double{kFullWeight};
    const float half_span = fused(value_of(ask(limit_).last), -0.5F, anchor() * 0.5F);
    Measure measure{Quantity::depth, weights_.inv_temp, anchor(), half_span};
    measure.mean = static_cast<float>(static_cast<double>(sum(measure)) / count);
    measure.quantity = Quantity::deviation;
    return square_root(static_cast<double>(sum(measure)) / count) * 2 * half_span;
  }

  /// Whether the survivors reach as far as `count` tokens of the order.
  bool has_tokens(u32 count) {
    if (stages_.min_keep == 1 || !open_) return count <= limit_.count;
    return ask({count, kAnyMass, limit_.threshold}).end == End::reached;
  }

  // Arithmetic. A ratio is to the first survivor's probability.

  [[nodiscard]] float anchor() const { return weights_.anchor; }

  [[nodiscard]] float at_log_ratio(double log_ratio) const {
    return round_up(anchor() + temperature_ * log_ratio);
  }

  static double log_mass(const Totals& all) {
    return portable_log(static_cast<float>(all.mass) / kFullWeight);
  }

  /// The mean of minus the logarithm of the ratio. With `log_mass` it adds up to the entropy.
  static double mean_surprise(const Totals& all) {
    return kLog2 * static_cast<double>(all.moment) / static_cast<double>(all.mass);
  }

  const Stages& stages_;
  Ranking& ranking_;
  Ties ties_;
  Key first_;
  u64 mass_ = 0;           ///< Of the survivors if they are settled, and otherwise 0.
  Key last_ = last_key();  ///< Once they are.
  u32 dropped_ = 0;
  Limit limit_;  ///< The last end. Once settled, its count is exact.
  Limit outer_;  ///< Neither min_keep nor ties take that end past this.
  Measure weights_;
  float temperature_ = 1;
  float next_temperature_;  ///< What the stage `temperature` will apply.
  bool open_ = true;
  bool greedy_ = false;
};

}  // namespace srt
