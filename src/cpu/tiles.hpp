// A row's mass by tiles, and the draw with every filter off.
#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "core/philox.hpp"
#include "cpu/ranking.hpp"

namespace srt::cpu {

class Tiles {
 public:
  /// `values` has no NaN and outlives this; weigher.max is its largest value, and is finite.
  Tiles(std::span<const float> values, Weigher weigher);

  [[nodiscard]] u64 mass() const { return running_mass_.back(); }

  /// The sum of the tokens' moments. It weighs them all again.
  [[nodiscard]] u64 moment() const;

  /// Draws a tile by its mass, then a token of that tile by its weight.
  u32 draw(Bits128 random);

 private:
  [[nodiscard]] std::span<const float> tile(u32 index) const;

  std::span<const float> values_;
  Weigher weigher_;
  std::vector<u64> running_mass_;
  std::unordered_map<u32, std::vector<u64>> running_weights_;  ///< Of the tiles drawn so far.
};

}  // namespace srt::cpu
