// The compile-time shape of the sampling kernels, and their shared memory.
#pragma once

#include "config.hpp"
#include "device/ptx.cuh"
#include "device/warp.cuh"
#include "shared/distribution.hpp"
#include "shared/shape.hpp"
#include "shared/verdict.hpp"

namespace srt {

constexpr bool kProbs = Config::kInput == Values::probs;
constexpr bool kEdits = Config::kBias || Config::kPenalties;
constexpr bool kRejection = Config::kOp == Op::verify && Config::kRule == Rule::rejection;
constexpr bool kSecondSum = kRejection || Config::kLogprobs == Logprobs::raw;

/// Whether more follows the draw. Every thread then learns the token, and what the chain keeps.
constexpr bool kKeepsCut = Config::kOp != Op::sample || Config::kLogprobs != Logprobs::none;

constexpr Shape kShape{Config::kVocab, Config::kTopK, kEdits, kSecondSum};
constexpr u32 kVocab = kShape.vocab;
constexpr u32 kTiles = kShape.tiles();
constexpr u32 kGroupTokens = kShape.group_tokens();
constexpr u32 kGroups = kShape.groups();
constexpr u32 kTileGroups = kTileTokens / kGroupTokens;
constexpr u32 kCandidates = kShape.candidates();
constexpr u32 kRowBins = kShape.row_bins();

/// Where neighbours have like values, a class holds several candidates. That overflows the list
/// only at a large k, so only its kernels have the code to try a higher floor.
constexpr bool kGathersAgain = Config::kTopK > kSmallTopK;

/// A list this short is sorted by comparing every pair, with four threads to an entry.
constexpr u32 kShortList = kThreads / 4;

/// Tokens are dealt into this many classes by index, eight at a time.
constexpr u32 kClasses = kShortList;

/// The histogram of finer classes is summed by every block of a cluster, so its size costs time.
constexpr u32 kClassBins = 256;

template <bool kDeterministic>
struct Exp2 : PortableExp2 {};

template <>
struct Exp2<false> {
  static float of_product(float a, float b) { return ptx::exp2_approximate(a * b); }
};

template <Values kValues>
struct FixedInput {
  static constexpr bool probs = kValues == Values::probs;
};

template <Values kValues>
using WeigherOf = BasicWeigher<Exp2<Config::kDeterministic>, FixedInput<kValues>>;
using Weigher = WeigherOf<Config::kInput>;

/// Masses are split in halves because shared memory has no fast 64-bit atomic add.
template <u32 kBins>
struct alignas(16) Bins {
  u32 count[kBins];
  u32 mass_low[kBins];
  u32 mass_high[kBins];
};

struct alignas(8) ClassBin {
  u32 count;
  u32 coarse_mass;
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

/// The tokens that bias or penalties change, within a window of tiles. See edits.cuh.
struct alignas(16) EditTable {
  static constexpr u32 kSpans = greater(kShape.window_tiles() * (kTileTokens / 64), 2U);
  static constexpr u32 kSlots = greater(kShape.edit_slots(), 4U);

  u32 slots[kSlots];        ///< One for each bit of `touched`, in order.
  u32 touched[2 * kSpans];  ///< A bit for each token.
  u16 before[kSpans];       ///< The bits that are set before each span of 64.
  u16 second_entries[kEdits ? kIndexedBiases
                            : 1];  ///< Of a token that is biased twice, by its first.
  u32 first_tile;
  u32 end_tile;
  u32 saw_bad_id;
};

/// See logprobs.cuh.
struct Standings {
  Key best[kMostTopLogprobs];  ///< This block's, in order, and then zeros.
  u64 raw_mass;
  u32 offered;
  u32 ahead;     ///< This block's tokens from the first to the chosen one.
  u32 infinite;  ///< Its tokens at +inf.
};

/// What `verify` keeps beside a row.
struct Speculation {
  DraftTree tree;
  Walk walk;
  u32 verdicts[kMostNodes];  ///< Of an earlier launch.
  i32 path[kMostNodes];
  double coin;
  Kept draft_kept;  ///< This and the rest are for drafts that are not normalized.
  float draft_top;
  float draft_temperature;
  u32 draft_status;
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
    TileSummary second_tiles[kSecondSum ? kTiles : 1];
    u64 residual_masses[kSecondSum ? kTiles : 1];  ///< After a draft is rejected.
  };
  union {
    GroupIndex groups;  ///< Until a row turns out to need more than its candidates.
    Bins<kRowBins + warp::kLanes> row_bins;                                   ///< From then on.
    TileSummary all_tiles[Config::kLogprobs == Logprobs::none ? 1 : kTiles];  ///< After the draw.
  };
  union {
    alignas(16) Key candidates[kCandidates];
    u32 tile_ties[kTiles];
  };
  Key first_candidates[warp::kLanes];  ///< A copy, which is read before their number is known.
  union {
    ClassBin class_bins[kClassBins];  ///< Until the candidates are gathered.
    Bins<kThreads> list_bins;         ///< From then on.
    Key offers[kThreads];             ///< After the draw, as is the next.
    float child_probabilities[kMostNodes];
  };
  EditTable edits;
  Preparation preparation;
  union {
    Standings standings;
    Speculation speculation;
  };
  Kept kept;
  bool draws;  ///< For `verify`, which does not always need a token.
  u32 listed;  ///< How many candidates there are, if they include every kept token; or else 0.
  u32 warp_counts[kWarps];
  u64 warp_masses[kWarps];
  Request request;
  Filters filters;
  Bits128 random;
  Prefix answer;
  u64 picked_offset;
  u32 picked;
  u32 token;
  u32 bound;
  float higher_floor;  ///< With kGathersAgain: for a list that overflows, or -inf.
  u32 own_saw_nan;
  u32 saw_nan;
  u32 hot_count;
  u32 own_candidates;
  u32 bin_size;
  u32 first_match;
  u32 highest_seen;
  u32 lowest_seen;
  u32 bin_edges[4];
};

static_assert(sizeof(Storage) <= kShape.shared_bytes());
static_assert(!kEdits || EditTable::kSlots >= kTileTokens, "a window holds at least one tile");

extern __shared__ Storage dynamic_storage[];

inline Storage& shared() { return dynamic_storage[0]; }

}  // namespace srt
