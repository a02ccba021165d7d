// A chain: which sampling stages there are, and in what order.
#pragma once

#include "core/stage_table.hpp"

namespace srt {

/// A list in which no stage comes twice. In a kernel it is a constant.
struct Chain {
  u32 size;
  Stage stages[kStageCount];

  [[nodiscard]] constexpr const Stage* begin() const { return stages; }
  [[nodiscard]] constexpr const Stage* end() const { return stages + size; }

  [[nodiscard]] constexpr bool has(Stage stage) const { return place_of(stage) < size; }

  [[nodiscard]] constexpr bool has_extra() const {
    bool any = false;
    for (u32 i = 0; i < kStageCount; ++i) any = any || (i < size && is_extra(stages[i]));
    return any;
  }

  /// Whether it has both, in this order.
  [[nodiscard]] constexpr bool before(Stage first, Stage second) const {
    return has(second) && place_of(first) < place_of(second);
  }

 private:
  [[nodiscard]] constexpr u32 place_of(Stage stage) const {
    u32 place = size;
    for (u32 i = 0; i < kStageCount; ++i) place = i < size && stages[i] == stage ? i : place;
    return place;
  }
};

}  // namespace srt
