// How every kernel lays its threads over a row.
#pragma once

#include "core/scalar.hpp"

namespace srt {

constexpr u32 kThreads = 512;
constexpr u32 kWarps = kThreads / 32;
constexpr u32 kMaxBlocksPerRow = 16;

/// A warp reads a tile of this many consecutive tokens at once. An unfiltered draw sums by the same
/// tiles, so deterministic tokens depend on this number.
constexpr u32 kTileTokens = 1024;

/// Consecutive tokens, tiles or words.
struct Span {
  u32 start;
  u32 length;

  [[nodiscard]] bool holds(u32 index) const { return index - start < length; }
};

}  // namespace srt
