// The gradient of `score`'s outputs with respect to a row's logits. The kept set counts as fixed.
#pragma once

#include "core/distribution.hpp"
#include "core/score_params.hpp"

namespace srt {

template <class Weigher>
class Gradient {
 public:
  /// `values` has the value of each token of `row` that is scored, and -inf for any that has no
  /// probability. It and `params` outlive this.
  Gradient(const ScoreParams& params, u32 row, const float* values,
           Distribution<Weigher> distribution, float entropy)
      : params_(params),
        row_(row),
        values_(values),
        distribution_(distribution),
        scale_(lesser(1 / distribution.temperature(), kLargestFloat)),
        entropy_(entropy),
        of_entropy_(params.entropy_gradient == nullptr ? 0 : params.entropy_gradient[row]) {
    SRT_ROLLED
    for (u32 place = 0; place < params.scored.width; ++place) total_ += of_logprob(place);
  }

  /// For a token that is not scored.
  [[nodiscard]] float at(float x, u32 token) const { return at(x, token, 0); }

  /// For the token at `place` among the scored, which has some probability. It may occur twice.
  [[nodiscard]] float at_scored(u32 place) const {
    const IdList tokens = params_.scored.ids(row_);
    float own = 0;
    SRT_ROLLED
    for (u32 other = 0; other < tokens.size; ++other)
      own += tokens[other] == tokens[place] ? of_logprob(other) : 0;
    return at(values_[place], static_cast<u32>(tokens[place]), own);
  }

 private:
  [[nodiscard]] float of_logprob(u32 place) const {
    return params_.logprob_gradient == nullptr || values_[place] == -infinity()
               ? 0
               : params_.logprob_gradient[params_.scored_output(row_, place)];
  }

  [[nodiscard]] float at(float x, u32 token, float own) const {
    const float p = distribution_.probability(x, token);
    const float pull = fused(of_entropy_, distribution_.surprise(x) - entropy_, -total_);
    return (p == 0 ? own : fused(p, pull, own)) * scale_;
  }

  const ScoreParams& params_;
  u32 row_;
  const float* values_;
  Distribution<Weigher> distribution_;
  float scale_;
  float entropy_;
  float of_entropy_;
  float total_ = 0;  ///< Of the gradients of the row's logprobs.
};

}  // namespace srt
