#include "cpu/values.hpp"

#include <algorithm>

#include "cpu/edits.hpp"
#include "cpu/history.hpp"

namespace srt::cpu {

RowValues::RowValues(Workspace& workspace, const StoredRow& stored, const Preparation& preparation,
                     const Bans& bans, const History& history)
    : input_(Input::of(stored.kind)),
      edited_(has_edits(preparation, bans) || history.finds_repeats()) {
  const Passes& passes = workspace.passes();
  const auto own = take_memory(workspace, stored.size);
  const bool in_place = stored.dtype == Dtype::f32 && !input_.probs && !edited_;
  if (in_place) {
    values_ = {static_cast<const float*>(stored.element(0)), stored.size};
    if (scan(passes)) return;
  }
  values_ = own;
  passes.widen(stored.dtype, stored.element(0), own);
  if (edited_ && !apply_bias_and_penalties(workspace, own, within_window(preparation, history)))
    status_ |= kStatusBadId;
  if (!apply_repeats(workspace, own, history)) status_ |= kStatusBadId;
  if (input_.probs) passes.rank_probabilities(own);
  if (!apply_bans(workspace, own, bans, preparation)) status_ |= kStatusBadId;
  apply_mask(passes, own, preparation);
  if (!in_place && scan(passes)) return;
  if (passes.drop_nans(own)) status_ |= kStatusNan;
  scan(passes);
}

RowValues RowValues::from(Workspace& workspace, Key first) const {
  RowValues rest = *this;
  const std::span<float> own = rest.take_memory(workspace, size());
  const Ceiling ceiling = Ceiling::at(first);
  for (u32 token = 0; token < size(); ++token)
    own[token] = ceiling.drops(values_[token], token) ? -infinity() : values_[token];
  rest.values_ = own;
  rest.scan(workspace.passes());
  return rest;
}

std::span<float> RowValues::take_memory(Workspace& workspace, u32 size) {
  last_tile_ = workspace.take<float>(kTileTokens);
  tile_maxima_ = workspace.take<float>(divide_up(size, kTileTokens));
  class_maxima_ = workspace.take<float>(tile_maxima_.size() * kTileClasses);
  return workspace.take<float>(tile_maxima_.size() * kTileTokens).first(size);
}

bool RowValues::scan(const Passes& passes) {
  if (values_.empty()) return true;
  const auto copied = std::ranges::copy(values_.last(tile_size(tiles() - 1)), last_tile_.begin());
  std::fill(copied.out, last_tile_.end(), -infinity());

  bool may_have_nan = false;
  u32 first_tile = 0;
  float max = -infinity();
  for (u32 index = 0; index < tiles(); ++index) {
    const TileScan found = passes.scan(tile(index), &class_maxima_[u64{index} * kTileClasses]);
    may_have_nan |= found.may_have_nan;
    tile_maxima_[index] = found.max;
    first_tile = found.max > max ? index : first_tile;
    max = greater(max, found.max);
  }
  const Tile first = tile(first_tile);
  first_token_ =
      first_tile * kTileTokens + static_cast<u32>(std::ranges::find(first, max) - first.begin());
  max_ = max;
  return !may_have_nan;
}

}  // namespace srt::cpu
