#include "cpu/staged_row.hpp"

namespace srt::cpu {

StagedRow::StagedRow(Workspace& workspace, const Spec& spec, const RowValues& row,
                     const Stages& stages)
    : workspace_(workspace), ranking_(workspace, row), rest_(row), first_(key_of(row.max(), 0)) {
  survivors_ =
      StagedCut<LogitWeigher, StagedRow>(stages, spec.ties, row.max(), *this).run(spec.chain);
  start_at(survivors_.first);
}

u32 StagedRow::draw(Bits128 random) {
  if (survivors_.open && tiles_) return tiles_->draw(random);
  return index_of(ranking_.prefix(survivors_.draw(random.low), survivors_.weights()).last);
}

Totals StagedRow::totals(TileSums sums, InverseTemperature inv_temp, Key first) {
  start_at(first);
  const Passes& passes = workspace_.passes();
  if (sums == TileSums::spread) return {0, 0, 0, deviation_of(passes, rest_)};
  const Tiles& tiles = tiles_ && tiles_->inv_temp() == inv_temp
                           ? *tiles_
                           : tiles_.emplace(workspace_, rest_, inv_temp);
  if (sums == TileSums::mass) return {tiles.mass(), 0, 0, 0};
  return {tiles.mass(), tiles.moment(), count_up_to(passes, rest_, Boundary::at(last_key())), 0};
}

void StagedRow::start_at(Key first) {
  if (std::exchange(first_, first) == first) return;
  tiles_.reset();
  rest_ = rest_.from(workspace_, first);
}

}  // namespace srt::cpu
