// The compile-time shape of a row, and how the blocks of a cluster divide it.
//
// This folder is the engine of `sample`, `filter`, `score` and `verify`, and sampler.cuh is its
// entry. A struct that lives in shared memory says so, and has a `clear` if it needs one. A kernel
// places those structs in its own shared memory. docs/architecture.md has a diagram and a glossary.
#pragma once

#include "config.hpp"
#include "core/distribution.hpp"
#include "core/sample_params.hpp"
#include "core/sampler_shape.hpp"
#include "device/all_pairs.cuh"
#include "device/cluster.cuh"

namespace srt::sampler {

constexpr bool kProbs = Config::kInput == Values::probs;
constexpr bool kEdits = Config::kLogitBias || Config::kPenalties || Config::kBans;
constexpr bool kStaged = Config::kChain.has_extra() || Config::kMinKeep;
constexpr bool kDropsHead = Config::kTypicalP || Config::kXtc;
constexpr bool kRepeats = Config::kDry || Config::kNoRepeatNgram;
constexpr bool kReadsHistory = kRepeats || Config::kPenaltyLastN;
constexpr bool kWeighsDrafts = Config::kOp == Op::verify && weighs_drafts(Config::kRule);

constexpr SamplerShape kShape{Config::kVocab,   Config::kK,
                              kEdits,           is_uncut(Config::kLogprobs) || kWeighsDrafts,
                              Config::kEntropy, Config::kOp == Op::verify,
                              Config::kSharded, kStaged,
                              kReadsHistory};
constexpr u32 kVocab = kShape.vocab;
constexpr u32 kTiles = kShape.tiles();

/// A list of candidates this short is sorted by comparing every pair. So is one of up to twice as
/// many, if only that many are asked about.
constexpr u32 kShortList = all_pairs::kEntries;
constexpr u32 kMostSorted = 2 * kShortList;

/// A pass that goes against the one before it starts with what that left in L2.
enum class Direction { forwards, backwards };

/// The thread that clears single words. The first two warps are busy with the row's parameters.
inline bool clears_words() { return threadIdx.x == 2 * warp::kLanes; }

// The blocks of a cluster take runs of tiles in turns. A block numbers its own tiles by slots.

constexpr u32 kRunTokens = kRunTiles * kTileTokens;

/// The tile that this block keeps in `slot`. It grows with the slot.
inline u32 tile_in(u32 slot) {
  return (slot / kRunTiles * cluster::size() + cluster::rank()) * kRunTiles + slot % kRunTiles;
}

inline u32 slot_of(u32 tile) {
  return (tile / kRunTiles >> cluster::shift()) * kRunTiles + tile % kRunTiles;
}

/// The tile that a warp takes after this one.
inline u32 next_tile(u32 tile) { return tile + kWarps * cluster::size(); }

inline bool block_owns(u32 token) {
  return (token / kRunTokens & (cluster::size() - 1)) == cluster::rank();
}

/// The element for `tile` of an array that each block indexes by its own slots.
template <class T>
const T& of_tile(const T* slots, u32 tile) {
  return cluster::peer(slots[slot_of(tile)], tile / kRunTiles & (cluster::size() - 1));
}

}  // namespace srt::sampler
