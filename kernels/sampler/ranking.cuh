// What every ranking is built with. A ranking gives the Prefix for a Limit; see core/cut.hpp.
#pragma once

#include "sampler/tally.cuh"
#include "sampler/weigher.cuh"

namespace srt::sampler {

/// Remembers the threshold that a ranking's sums were made for, and what they add up.
template <class By>
class BuiltFor {
 public:
  /// True if they were made for something else; they are then taken to be made again.
  bool change_to(float threshold, By by) {
    const bool same = valid_ && threshold == threshold_ && by == by_;
    valid_ = true;
    threshold_ = threshold;
    by_ = by;
    return !same;
  }

  void forget() { valid_ = false; }

 private:
  bool valid_ = false;
  float threshold_ = 0;
  By by_{};
};

/// The answer for a limit that the tokens from `threshold` up do not reach.
inline Prefix unreached(Tally total, Limit limit, float threshold) {
  return {limit.threshold >= threshold ? End::threshold : End::unknown, total.count, total.mass, 0};
}

/// The answer for a limit, given the answer for what remained of it after `before`.
inline Prefix after(Tally before, Prefix rest) {
  return {rest.end, before.count + rest.count, before.mass + rest.mass, rest.last};
}

}  // namespace srt::sampler
