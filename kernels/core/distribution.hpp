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

  [[nodiscard]] float probability(float x, u32 token) const {
    const float if_kept = weigher_.fine_ratio(x) * max_probability_;
    return last_.keeps(x, token) ? if_kept : 0;
  }

  /// For a kept token.
  [[nodiscard]] float log_probability(float x) const {
    return lesser(weigher_.log_ratio(x, temperature_) + portable_log(max_probability_), 0.0F);
  }

  /// A logit whose softmax is this distribution. A finite one stays within `largest`. A key has
  /// no sign of zero, so neither has x.
  [[nodiscard]] float logit(float x, u32 token, float largest) const {
    if (!last_.keeps(x, token)) return -infinity();
    if (x == infinity()) return x;
    const float scaled =
        (weigher_.input.probs ? portable_log_ratio(x, 1) : x + 0.0F) / temperature_;
    return clamped(scaled, -largest, largest);
  }

 private:
  Weigher weigher_;
  float temperature_;
  Boundary last_;
  float max_probability_;
};

}  // namespace srt
