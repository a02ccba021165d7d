// A row that the team holds in registers, a tile in each warp.
#pragma once

#include "topk/choose.cuh"

namespace srt::topk {

/// The Scores of choose.cuh. A thread's places are 32 consecutive tokens.
class HeldTiles {
 public:
  /// Starts the loads.
  HeldTiles(const Window& window, Span tiles)
      : window_(window), tiles_(tiles), tile_(tiles.start + warp::index()) {
    if (tiles_.holds(tile_)) fragment_ = window.tile(tile_);
  }

  template <class Visit>
  void for_each_value(Visit visit) const {
    if (!tiles_.holds(tile_)) return;
#pragma unroll
    for (u32 i = 0; i < TileFragment::kTokens; ++i) visit(fragment_[i]);
  }

  Split split(Bracket bracket) const {
    if (!tiles_.holds(tile_)) return {};
    const u32 above = Cutoff(bracket.high).reached(fragment_);
    return {in_token_order(above), in_token_order(Cutoff(bracket.low).reached(fragment_) & ~above)};
  }

  /// Reading it again is quicker than picking it out of registers.
  static Selected at(const Window& window, Span tiles, u32 place) {
    return window.selected(window.index_of(tiles.start * kTileTokens + place));
  }

  Selected at(u32 place) const { return at(window_, tiles_, place); }

  /// It loads the tiles again, so that the search has their registers.
  u32 best(Histogram& histogram, Team team, Interval ordinals, u32 count) const {
    const auto for_each_score = [&](auto visit) { window_.for_each_score(tiles_, visit); };
    const ThresholdFilter filter(
        window_, find_threshold(histogram, team, for_each_score, ordinals, {count, 0}));
    return tiles_.holds(tile_) ? in_token_order(filter.passing(window_.tile(tile_), tile_)) : 0;
  }

 private:
  const Window& window_;
  Span tiles_;
  u32 tile_;  ///< This warp's, if the block has it.
  TileFragment fragment_;
};

}  // namespace srt::topk
