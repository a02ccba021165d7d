// Cuts a row that has extra stages on, and draws from what is left.
#pragma once

#include <optional>

#include "core/staged_cut.hpp"
#include "cpu/ranking.hpp"
#include "cpu/tiles.hpp"
#include "spec/spec.hpp"

namespace srt::cpu {

class StagedRow {
 public:
  /// `row` and `workspace` outlive this, and the row is not empty.
  StagedRow(Workspace& workspace, const Spec& spec, const RowValues& row, const Stages& stages);

  StagedRow(const StagedRow&) = delete;
  StagedRow& operator=(const StagedRow&) = delete;

  [[nodiscard]] const Survivors& survivors() const { return survivors_; }

  /// The row, with the tokens ahead of the survivors masked.
  [[nodiscard]] const RowValues& rest() const { return rest_; }

  u32 draw(Bits128 random);

  // For StagedCut.

  static constexpr bool kHoldsTopK = false;
  Prefix prefix(Limit limit, const Measure& measure) { return ranking_.prefix(limit, measure); }
  Totals totals(TileSums sums, InverseTemperature inv_temp, Key first);

 private:
  void start_at(Key first);

  Workspace& workspace_;
  Ranking ranking_;
  RowValues rest_;
  Key first_;                   ///< Of `rest_`.
  std::optional<Tiles> tiles_;  ///< Of `rest_`, at the last temperature that was asked about.
  Survivors survivors_{};
};

}  // namespace srt::cpu
