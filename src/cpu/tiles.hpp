// A row's mass by tiles, and the draw with every filter off.
#pragma once

#include "core/philox.hpp"
#include "cpu/values.hpp"

namespace srt::cpu {

/// The place of the item that 64 random bits pick, given the items' running mass.
u32 pick(std::span<const u64> running, u64 random);

/// The standard deviation of the values that are not masked. The row's maximum is finite.
double deviation_of(const Passes& passes, const RowValues& row);

class Tiles {
 public:
  /// `row` outlives this, and its maximum is finite.
  Tiles(Workspace& workspace, const RowValues& row, InverseTemperature inv_temp);

  [[nodiscard]] InverseTemperature inv_temp() const { return weigher_.inv_temp; }
  [[nodiscard]] u64 mass() const { return running_mass_.back(); }

  /// The sum of the tokens' moments. It weighs them all again.
  [[nodiscard]] u64 moment() const;

  /// Draws a tile by its mass, then a token of that tile by its weight.
  u32 draw(Bits128 random);

 private:
  /// Weighs against the maximum of a tile.
  [[nodiscard]] Weigher within(u32 index) const {
    return {weigher_.inv_temp, row_.tile_max(index), weigher_.input};
  }

  const Passes& passes_;
  const RowValues& row_;
  Weigher weigher_;
  std::span<float> sums_;  ///< 0 for a tile too light to have a mass or a moment.
  std::span<u64> running_mass_;
  std::span<u64> running_weights_;  ///< By token, in the tiles that were drawn so far.
  std::span<bool> drawn_;
};

}  // namespace srt::cpu
