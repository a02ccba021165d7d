// The sizes that the `topk` kernel and its launcher must agree on.
#pragma once

#include "core/layout.hpp"
#include "core/target.hpp"

namespace srt {

constexpr u32 kMaxSelected = 8192;

/// A module is for rows of up to this length, or else for rows of any length.
constexpr u32 kShortRow = 8192;

/// The bins of a histogram, for each warp of the block.
constexpr u32 kWarpBins = 256;

constexpr u32 power_of_two_from(u32 least) {
  u32 power = 1;
  while (power < least) power *= 2;
  return power;
}

struct TopKShape {
  u32 vocab;
  u32 k;
  bool sorts;  ///< By value.
  int arch;

  /// The shared memory beside the histogram's bins and the list.
  static constexpr u32 kFixedBytes = 5 * 1024;

  /// Otherwise no two blocks with lists fit on a multiprocessor.
  [[nodiscard]] constexpr bool is_roomy() const {
    return most_block_shared_bytes(arch) > 128 * 1024;
  }

  /// How many candidates fit in a block's list. The more there is over k, the more rarely a
  /// guessed threshold fails. Short rows need the list only to sort.
  [[nodiscard]] constexpr u32 candidates() const {
    if (vocab <= kShortRow) return power_of_two_from(k);
    // Loads in flight need room in L1, which is what shared memory leaves. So two blocks take
    // under 132 KiB together, or else one takes too much for a second to fit.
    if (k <= 2 * kThreads) return 10 * kThreads;
    return (is_roomy() ? 27 : 19) * kThreads;
  }

  /// The most that a launch gives a block.
  [[nodiscard]] constexpr u32 shared_bytes() const { return with_list(candidates()); }

  /// What a block needs for rows with no more tiles than its team has warps. Each chosen score
  /// takes two bytes where the bins were.
  [[nodiscard]] constexpr u32 shared_bytes(u32 warps) const {
    if (sorts) return with_list(power_of_two_from(k));
    return kFixedBytes + greater(warps * kWarpBins * 4, lesser(warps * kTileTokens, k) * 2);
  }

 private:
  static constexpr u32 with_list(u32 slots) {
    return kFixedBytes + kWarps * kWarpBins * 4 + slots * 8;
  }
};

}  // namespace srt
