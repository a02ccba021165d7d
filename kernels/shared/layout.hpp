// How every kernel lays its threads over a row.
#pragma once

#include "shared/scalar.hpp"

namespace srt {

constexpr u32 kThreads = 512;
constexpr u32 kWarps = kThreads / 32;
constexpr u32 kMaxBlocksPerRow = 8;

/// A warp reads a tile of this many consecutive tokens at once. An unfiltered draw sums by the same
/// tiles, so deterministic tokens depend on this number.
constexpr u32 kTileTokens = 1024;

}  // namespace srt
