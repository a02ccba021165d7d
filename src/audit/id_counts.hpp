// Draws counted by token id, which shows a sampler that loses a part of the row. Counts by rank
// cannot: on a flat row, what is left has the same ranks in the same shares.
#pragma once

#include <span>
#include <vector>

#include "audit/fit.hpp"

namespace srt::audit {

class IdCounts {
 public:
  /// Adds a row. `by_rank` is how often each of its admissible tokens was drawn, in `draws` in all.
  void add(const Reference& reference, std::span<const std::uint64_t> by_rank, std::size_t draws);

  /// Tests every set of ids that agree in some run of neighbouring bits. A run of the highest bits
  /// makes an aligned range, such as a tile or a single id, and a run of lower ones makes a lane.
  void test(Fit& fit) const;

 private:
  struct Count {
    double observed = 0;
    Interval expected{0, 0};  ///< With no slack, which an event gets once for each trial.

    void operator+=(const Count& other);
  };

  void test(Fit& fit, const Count& count) const;

  std::vector<Count> counts_;  ///< By id. Their number is a power of two.
  double trials_ = 0;
  double slack_ = 0;  ///< Summed over the trials.
};

}  // namespace srt::audit
