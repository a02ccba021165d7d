// The distribution that a row is drawn from, once its cut is known.
#pragma once

#include "core/cut.hpp"

namespace srt {

template <class Weigher>
class Distribution {
 public:
  /// `weigher` weighs at `temperature`.
  Distribution(Weigher weigher, float temperature, Kept kept)
      : weigher_(weigher),
        temperature_(temperature),
        last_(Boundary::at(kept.last)),
        max_probability_(kFullWeight / static_cast<float>(kept.mass)) {}

  [[nodiscard]] Boundary last() const { return last_; }
  [[nodiscard]] float temperature() const { return temperature_; }

  [[nodiscard]] float probability(float x, u32 token) const {
    const float if_kept = weigher_.fine_ratio(x) * max_probability_;
    return last_.keeps(x, token) ? if_kept : 0;
  }

  /// For a kept token.
  [[nodiscard]] float log_probability(float x) const {
    return lesser(weigher_.log_ratio(x, temperature_) + portable_log(max_probability_), 0.0F);
  }

  /// In nats, from the sum of the kept tokens' moments. It is 0 if none is kept.
  [[nodiscard]] float entropy(u64 moment) const {
    if (!is_finite(max_probability_)) return 0;
    return at_least(self_information(static_cast<float>(moment) / kFullWeight * max_probability_),
                    0);
  }

  /// Minus the log-probability of a kept token, which is quicker to find and never infinite.
  [[nodiscard]] float surprise(float x) const { return self_information(weigher_.surprise(x)); }

  /// What `filter` writes. A finite logit stays within `largest`.
  [[nodiscard]] float as(FilterOutput output, float x, u32 token, float largest) const {
    if (output == FilterOutput::probs) return probability(x, token);
    if (!last_.keeps(x, token)) return -infinity();
    return output == FilterOutput::logits ? logit(x, largest) : log_probability(x);
  }

 private:
  /// A logit whose softmax is this distribution. A key has no sign of zero, so neither has x.
  [[nodiscard]] float logit(float x, float largest) const {
    if (x == infinity()) return x;
    const float scaled =
        (weigher_.input.probs ? portable_log_ratio(x, 1) : x + 0.0F) / temperature_;
    return clamped(scaled, -largest, largest);
  }

  /// In nats, of a token that is this many bits less likely than the first.
  [[nodiscard]] float self_information(float bits) const {
    return fused(bits, 0x1.62e43p-1F, -portable_log(max_probability_));
  }

  Weigher weigher_;
  float temperature_;
  Boundary last_;
  float max_probability_;
};

}  // namespace srt
