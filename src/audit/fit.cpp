#include "audit/fit.hpp"

#include <algorithm>
#include <cmath>

namespace srt::audit {
namespace {

double x_log_ratio(double x, double y) { return x == 0 ? 0 : x * std::log(x / y); }

}  // namespace

void Occurrences::add(std::uint64_t new_trials, std::uint64_t new_observed, Interval probability) {
  const auto count = static_cast<double>(new_trials);
  const double most_variable = std::clamp(0.5, probability.low, probability.high);
  trials += count;
  observed += static_cast<double>(new_observed);
  expected.low += count * probability.low;
  expected.high += count * probability.high;
  variance += count * most_variable * (1 - most_variable);
}

double Occurrences::tail_bound() const {
  const double mean = std::clamp(observed, expected.low, expected.high);
  const double excess = std::abs(observed - mean);
  if (excess == 0) return 1;
  // Hoeffding's bound is the sharper for like trials, and Bennett's for unlike ones. Both hold.
  const double hoeffding =
      x_log_ratio(observed, mean) + x_log_ratio(trials - observed, trials - mean);
  const double bennett = x_log_ratio(variance + excess, variance) - excess;
  return std::exp(-std::fmax(hoeffding, bennett));
}

void Fit::test(const Occurrences& occurrences) {
  tests_ += 2;
  smallest_ = std::min(smallest_, occurrences.tail_bound());
}

double Fit::p_value_of(double tail_bound) const {
  return std::min(tail_bound * std::max(tests_, 1.0), 1.0);
}

}  // namespace srt::audit
