#include "audit/reference.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

namespace srt::audit {
namespace {

/// A row's values from the largest down, without NaN and -inf.
class SortedValues {
 public:
  SortedValues(std::span<const double> logits, const std::vector<unsigned>& order) {
    for (const unsigned token : order) values_.push_back(logits[token]);
  }

  /// The number of tokens that the chain keeps.
  [[nodiscard]] std::size_t kept(const Chain& chain, RowParameters asked, Ties ties) const {
    std::size_t count = std::isinf(values_[0]) ? end_of_ties(1) : values_.size();
    std::size_t most = count;  // Ties do not extend the count beyond this.
    double temperature = 1;
    for (const Stage stage : chain) {
      if (stage == Stage::temperature) {
        temperature = asked.temperature;
      } else if (stage == Stage::top_k && asked.top_k > 0) {
        const std::size_t first_k = std::min(count, static_cast<std::size_t>(asked.top_k));
        count = ties == Ties::top_k && !asked.exact_top_k ? std::min(count, end_of_ties(first_k))
                                                          : first_k;
        if (asked.exact_top_k) most = count;
      } else if (stage == Stage::top_p && asked.top_p < 1) {
        const std::vector<double> running = running_weights(count, temperature);
        count = static_cast<std::size_t>(
            std::lower_bound(running.begin() + 1, running.end(), asked.top_p * running.back()) -
            running.begin());
      } else if (stage == Stage::min_p && asked.min_p > 0) {
        std::size_t above = 1;
        while (above < count && log_weight(above, temperature) >= std::log(asked.min_p)) ++above;
        count = above;
      }
      if (ties == Ties::all) count = std::min(end_of_ties(count), most);
    }
    return count;
  }

  [[nodiscard]] std::vector<double> running_weights(std::size_t count, double temperature) const {
    std::vector<double> running(count + 1);
    for (std::size_t i = 0; i < count; ++i)
      running[i + 1] = running[i] + std::exp(log_weight(i, temperature));
    return running;
  }

  /// The smallest count, from `count` up, that does not part equal values.
  [[nodiscard]] std::size_t end_of_ties(std::size_t count) const {
    return position(std::ranges::upper_bound(values_, values_[count - 1], std::greater{}));
  }

  /// The largest count, from `count` down, that does not part equal values.
  [[nodiscard]] std::size_t start_of_ties(std::size_t count) const {
    if (end_of_ties(count) == count) return count;
    return position(std::ranges::lower_bound(values_, values_[count - 1], std::greater{}));
  }

 private:
  [[nodiscard]] double log_weight(std::size_t rank, double temperature) const {
    return values_[rank] == values_[0] ? 0 : (values_[rank] - values_[0]) / temperature;
  }

  [[nodiscard]] std::size_t position(std::vector<double>::const_iterator at) const {
    return static_cast<std::size_t>(at - values_.begin());
  }

  std::vector<double> values_;
};

/// Moves each filter that is on by its slack: toward keeping more for +1, and less for -1.
RowParameters loosened(RowParameters asked, Tolerance tolerance, double direction) {
  if (asked.top_p < 1) asked.top_p += direction * tolerance.top_p;
  if (asked.min_p > 0) {
    const double slack = tolerance.min_p + tolerance.min_p_relative * asked.min_p;
    asked.min_p = std::min(asked.min_p - direction * slack, 1.0);
  }
  return asked;
}

}  // namespace

Tolerance own_tolerance(unsigned vocab) {
  const double e = 1e-6 + vocab * 0x1p-40;
  return {.top_p = e, .min_p = e, .min_p_relative = 0, .probability = e, .any_tie_rule = false};
}

Tolerance foreign_tolerance(unsigned vocab) {
  constexpr double kRounding = 1e-4;
  const double e = own_tolerance(vocab).probability;
  return {.top_p = e + kRounding,
          .min_p = e,
          .min_p_relative = kRounding,
          .probability = e + kRounding,
          .any_tie_rule = true};
}

bool RowParameters::valid() const {
  return std::isfinite(temperature) && temperature >= 0 && top_p > 0 && top_p <= 1 && min_p >= 0 &&
         min_p <= 1;
}

Reference::Reference(std::span<const double> logits) : running_{0, 1} {
  for (unsigned token = 0; token < logits.size(); ++token) {
    if (logits[token] > -HUGE_VAL) order_.push_back(token);
  }
  std::ranges::stable_sort(order_, std::greater{}, [&](unsigned token) { return logits[token]; });
  if (order_.empty()) order_ = {0};
}

Reference Reference::uncut(std::span<const double> logits, double temperature) {
  Reference whole(logits);
  if (!(logits[whole.order_[0]] > -HUGE_VAL)) return whole;
  whole.narrowest_ = whole.exact_ = whole.widest_ = whole.certain_ = whole.order_.size();
  whole.running_ = SortedValues(logits, whole.order_).running_weights(whole.widest_, temperature);
  return whole;
}

Reference::Reference(std::span<const double> logits, const Chain& chain, Ties ties,
                     RowParameters parameters, Tolerance tolerance)
    : Reference(logits) {
  slack_ = tolerance.probability;
  if (!(logits[order_[0]] > -HUGE_VAL)) return;
  const SortedValues sorted(logits, order_);

  greedy_ = !parameters.valid() || parameters.temperature == 0;
  if (greedy_) {
    order_.resize(sorted.end_of_ties(1));
  } else {
    const RowParameters loose = loosened(parameters, tolerance, +1);
    const RowParameters tight = loosened(parameters, tolerance, -1);
    narrowest_ = sorted.kept(chain, tight, tolerance.any_tie_rule ? Ties::first : ties);
    exact_ = sorted.kept(chain, parameters, ties);
    RowParameters loosest = loose;
    loosest.exact_top_k = false;
    order_.resize(sorted.kept(chain, loosest, Ties::all));
    widest_ = tolerance.any_tie_rule ? order_.size() : sorted.kept(chain, loose, ties);
    running_ = sorted.running_weights(widest_, parameters.temperature);
  }
  certain_ = tolerance.any_tie_rule ? sorted.start_of_ties(narrowest_) : narrowest_;
}

Interval Reference::probability(std::size_t first, std::size_t end) const {
  const Interval exact = share(first, end);
  return {std::max(exact.low - slack_, 0.0), std::min(exact.high + slack_, 1.0)};
}

Interval Reference::share(std::size_t first, std::size_t end) const {
  const double weight = running_[end] - running_[first];
  return {weight / running_[widest_], weight / running_[narrowest_]};
}

Interval Reference::log_mass() const {
  return {std::log(running_[narrowest_]), std::log(running_[widest_])};
}

std::size_t Reference::quantile(double share) const {
  const auto reached = std::ranges::lower_bound(running_, share * running_[exact_]);
  return std::min(static_cast<std::size_t>(reached - running_.begin()), certain_);
}

}  // namespace srt::audit
