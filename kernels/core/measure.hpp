// The sums that the extra stages need. None depends on how the work is divided.
#pragma once

#include "core/weights.hpp"

namespace srt {

enum class Quantity : u32 {
  weight,
  moment,     ///< As BasicWeigher has it.
  depth,      ///< Below the anchor, as a share of the span.
  deviation,  ///< The square of that less its mean.
};

/// What a ranking adds up as the mass of a prefix: an integer of at most 2^40 for each token.
///
/// The anchor is the value of the first survivor. The tokens that were dropped ahead of it count as
/// if they had that value, so their part of any sum is known, and no ranking needs a second end.
struct Measure {
  Quantity quantity;
  InverseTemperature inv_temp;
  float anchor;
  float half_span = 0;  ///< From the anchor to the last survivor. A whole one might overflow.
  float mean = 0;

  template <class Weigher>
  [[nodiscard]] u64 of(float value) const {
    const float x = lesser(value, anchor);
    const Weigher weigher{inv_temp, anchor};
    if (quantity == Quantity::weight) return weigher.weight(x);
    if (quantity == Quantity::moment) return weigher.moment(x);
    const float depth = saturated(fused(x, -0.5F, anchor * 0.5F) / half_span) - mean;
    return static_cast<u64>((quantity == Quantity::depth ? depth : depth * depth) * kFullWeight);
  }

  /// The same as of(anchor).
  [[nodiscard]] u64 of_dropped() const {
    return static_cast<u64>((quantity == Quantity::weight ? 1 : mean * mean) * kFullWeight);
  }

  bool operator==(const Measure& other) const {
    return quantity == other.quantity && inv_temp == other.inv_temp && anchor == other.anchor &&
           half_span == other.half_span && mean == other.mean;
  }
};

/// Sums over the tokens of a tile that are not masked, in the order that its mass is summed in.
struct TileMoments {
  float
      first;  ///< For the entropy their moment, and for the spread their depths below its maximum.
  float second;  ///< The squares of those depths.
  u32 count;
};

/// The depths of some tiles' tokens below the maximum of the row. Each of 32 lanes adds every 32nd
/// tile, and then neighbouring lanes are added.
struct Spread {
  double depths = 0;
  double squares = 0;

  void add(TileMoments tile, float tile_max, float row_max) {
    if (tile.count == 0) return;
    const double gap = double{row_max} - tile_max;
    const double moved = tile.first + gap * tile.count;
    depths += moved;
    squares += tile.second + gap * (tile.first + moved);
  }

  /// The standard deviation of `count` tokens. It is not finite if a tile's sums overflowed.
  [[nodiscard]] double deviation(u32 count) const {
    const double mean = depths / count;
    const double variance = squares / count - mean * mean;
    return variance < 0 ? 0 : square_root(variance);
  }
};

/// Of the survivors. Only what the TileSums that were asked for include is set.
struct Totals {
  u64 mass;
  u64 moment;
  u32 count;  ///< With the entropy, it is set only if the chain has dynatemp.
  double deviation;
};

}  // namespace srt
