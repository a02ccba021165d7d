// The compile-time shape of the kernel, and its shared memory.
#pragma once

#include "config.hpp"
#include "device/ptx.cuh"
#include "device/warp.cuh"
#include "shared/cut.hpp"
#include "shared/shape.hpp"

namespace srt {

constexpr Shape kShape{Config::kVocab, Config::kTopK};
constexpr u32 kVocab = kShape.vocab;
constexpr u32 kTiles = kShape.tiles();
constexpr u32 kGroupTokens = kShape.group_tokens();
constexpr u32 kGroups = kShape.groups();
constexpr u32 kTileGroups = kTileTokens / kGroupTokens;
constexpr u32 kCandidates = kShape.candidates();

/// A list this short is sorted by comparing every pair, with four threads to an entry.
constexpr u32 kShortList = kThreads / 4;

/// Tokens are dealt into this many classes by index, eight at a time.
constexpr u32 kClasses = kShortList;

template <bool kDeterministic>
struct Exp2 : PortableExp2 {};

template <>
struct Exp2<false> {
  static float of_product(float a, float b) { return ptx::exp2_approximate(a * b); }
};

using Weigher = BasicWeigher<Exp2<Config::kDeterministic>>;

/// Masses are split in halves because shared memory has no fast 64-bit atomic add.
template <u32 kBins>
struct alignas(16) Bins {
  u32 count[kBins];
  u32 mass_low[kBins];
  u32 mass_high[kBins];
};

struct SortedList {
  Key keys[kShortList];
  u64 running_mass[kShortList];
};

struct alignas(16) Weighed {
  Key key;
  u64 weight;
};

struct GroupIndex {
  alignas(16) float top[divide_up(kGroups, 4U) * 4];
  u16 hot[kGroups];  ///< The groups that reach a floor.
};

struct alignas(16) Storage {
  alignas(16) u32 own_class_top[kClasses];  ///< Ordinals, over this block's tiles.
  alignas(16) u32 class_top[kClasses];      ///< Ordinals, over the row.
  union {
    SortedList sorted;
    Weighed bin_entries[kShortList];
  };
  TileSummary tiles[kTiles];
  union {
    GroupIndex groups;        ///< Until a row turns out to need more than its candidates.
    Bins<kRowBins> row_bins;  ///< From then on.
  };
  union {
    Key candidates[kCandidates];
    u32 tile_ties[kTiles];
  };
  union {
    u32 class_bins[kThreads];  ///< Until the candidates are gathered.
    Bins<kThreads> list_bins;  ///< From then on.
  };
  u32 warp_counts[kWarps];
  u64 warp_masses[kWarps];
  Request request;
  Bits128 random;
  Prefix answer;
  u64 picked_offset;
  u32 picked;
  u32 token;
  u32 bound;
  u32 own_saw_nan;
  u32 saw_nan;
  u32 hot_count;
  u32 own_candidates;
  u32 bin_size;
  u32 first_match;
  u32 highest_seen;
  u32 lowest_seen;
};

static_assert(sizeof(Storage) <= kShape.shared_bytes());

extern __shared__ Storage dynamic_storage[];

inline Storage& shared() { return dynamic_storage[0]; }

}  // namespace srt
