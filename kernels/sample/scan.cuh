// The one read of the row. It leaves the maximum of every group and class, and, if the request
// needs it, the summary of every tile.
#pragma once

#include "sample/tiles.cuh"

namespace srt {

/// For a later pass that skips the tiles with no kept token.
constexpr bool kKeepsTileTops = Config::kLogprobs == Logprobs::processed || kRejection;

struct Scan {
  float top;  ///< The row's largest value that is not NaN, or -inf.
  /// This thread's maximum at each quarter of its tiles: classes 16 or more times finer.
  float fine_class_top[TileShare::kPieces];
};

/// Four of the row's class maxima, so that a warp holds them all.
inline uint4 own_class_tops() {
  return reinterpret_cast<const uint4*>(shared().class_top)[warp::lane()];
}

/// Until the scan ends.
inline void flag_nan() {
  atomicOr(cluster::size() == 1 ? &shared().saw_nan : &shared().own_saw_nan, 1U);
}

namespace detail {

/// Raises the tops of the lane's octets, which left out the edited tokens. Putting each in its
/// octet is slow, so a lane edits the `touched` and `allowed` of its 32 consecutive tokens, and
/// their maximum joins one of the four octets that they span. No group is smaller than that.
/// `nan_trap`, which is of packed logits, becomes NaN if an edited value is.
inline void raise_by_edits(RawRow row, u32 first, u32 touched, u32 allowed,
                           float (&tops)[TileShare::kPieces], u32& nan_trap) {
  const u32* slots = edits::slots_from(first);
  const Penalties penalties = shared().preparation.penalties;
  float top = -infinity();
#pragma unroll 1
  for (u32 rest = touched & allowed; rest != 0;) {
    const u32 bit = 31 - __clz(rest);
    rest ^= 1U << bit;
    const u32 slot = slots[__popc(touched & ((1U << bit) - 1))];
    const float value = edits::apply(row.at(first + bit), first + bit, slot, penalties);
    top = fmaxf(top, value);
    nan_trap = isnan(value) ? ~0U : nan_trap;
  }
#pragma unroll
  for (u32 i = 0; i < TileShare::kPieces; ++i) {
    const float edited = __shfl_sync(warp::kAll, top, Row::word_lane(i));
    tops[i] = fmaxf(tops[i], warp::lane() % 4 == i ? edited : -infinity());
  }
}

/// Reduces the tops of the lanes' octets to those of the tile's groups, and stores them.
inline void store_group_tops(u32 slot, const float (&tops)[TileShare::kPieces]) {
  constexpr u32 kGroupLanes = lesser(kGroupTokens / Octet::kTokens, warp::kLanes);
  const u32 lane = warp::lane();
  float* stored = shared().groups.top + slot * kTileGroups + lane / kGroupLanes;
  const auto across = [](float top, u32 first_distance) {
#pragma unroll
    for (u32 distance = first_distance; distance < kGroupLanes; distance *= 2)
      top = fmaxf(top, __shfl_xor_sync(warp::kAll, top, distance));
    return top;
  };
  if constexpr (kGroupTokens == kTileTokens) {
    const float top = across(fmaxf(fmaxf(tops[0], tops[1]), fmaxf(tops[2], tops[3])), 1);
    if (lane == 0) *stored = top;
  } else if constexpr (kGroupLanes < 4) {
#pragma unroll
    for (u32 i = 0; i < TileShare::kPieces; ++i) {
      const float top = across(tops[i], 1);
      if (lane % kGroupLanes == 0) stored[i * (warp::kLanes / kGroupLanes)] = top;
    }
  } else {
    // Two lanes that swap a value reduce two at once. Lane i of four ends with octet i.
    const auto halve = [&](float even, float odd, u32 distance) {
      const bool is_odd = (lane & distance) != 0;
      return fmaxf(is_odd ? odd : even, __shfl_xor_sync(warp::kAll, is_odd ? even : odd, distance));
    };
    const float top = across(halve(halve(tops[0], tops[1], 1), halve(tops[2], tops[3], 1), 2), 4);
    if (lane % kGroupLanes < 4) stored[lane % 4 * (warp::kLanes / kGroupLanes)] = top;
  }
}

/// Adds the other blocks' class maxima and NaN flags to this block's, and returns the row's top.
inline float merge_classes() {
  if (cluster::size() > 1) {
    constexpr u32 kReaders = kThreads / kClasses;
    const u32 own_class = threadIdx.x % kClasses;
    u32 top = 0;
    u32 saw_nan = 0;
#pragma unroll
    for (u32 i = 0; i < kMaxBlocksPerRow; i += kReaders) {
      // With few blocks some are read twice, which costs less than a branch between the reads.
      const u32 from = (i + threadIdx.x / kClasses) & (cluster::size() - 1);
      top = max(top, cluster::peer(shared().own_class_top[own_class], from));
      saw_nan |= cluster::peer(shared().own_saw_nan, from);
    }
    atomicMax(&shared().class_top[own_class], top);
    if (saw_nan != 0) atomicOr(&shared().saw_nan, 1U);
    __syncthreads();
  }
  const uint4 four = own_class_tops();
  return value_of_ordinal(warp::max(max(max(four.x, four.y), max(four.z, four.w))));
}

}  // namespace detail

/// Needs the class maxima and the NaN flags cleared. A warp calls also(slot, tile) after each tile.
template <class Also>
Scan scan_row(Row row, Also also) {
  const bool summarize_tiles = shared().request.needs_row_mass(Config::kOrder);
  const Rate rate = shared().request.nucleus_rate;
  Scan scan{0, {-infinity(), -infinity(), -infinity(), -infinity()}};
  u32 nan_trap = 0;
  row.for_each_slot([&](u32 slot, u32 tile) {
    auto loaded = row.stream(tile);
    if constexpr (Config::kLogprobs == Logprobs::raw)
      summarize_second<Config::kInput>(slot, loaded.stored);
    const u32 first = Row::word_start(tile);
    const u32 touched = kEdits ? edits::touched_from(first) : 0;
    float tops[TileShare::kPieces];
#pragma unroll
    for (u32 i = 0; i < TileShare::kPieces; ++i) {
      Octet& octet = loaded.stored.pieces[i];
      octet = Row::masked({octet, Row::octet_bits(loaded.allowed & ~touched, i)});
      tops[i] = top_of<Config::kInput>(octet);
#pragma unroll
      for (const u32 bits : octet.words) nan_trap = ptx::packed_min_or_nan<kDtype>(nan_trap, bits);
    }
    if constexpr (kEdits)
      detail::raise_by_edits(row.raw(), first, touched, loaded.allowed, tops, nan_trap);
    float lane_top = -infinity();
#pragma unroll
    for (u32 i = 0; i < TileShare::kPieces; ++i) {
      scan.fine_class_top[i] = fmaxf(scan.fine_class_top[i], tops[i]);
      lane_top = fmaxf(lane_top, tops[i]);
    }
    detail::store_group_tops(slot, tops);
    if (summarize_tiles || kKeepsTileTops) {
      TileSummary summary{warp_top(lane_top), 0};
      if (summarize_tiles) summary = summarize(row, tile, loaded.stored, {rate, summary.top});
      if (warp::lane() == 0) shared().tiles[slot] = summary;
    }
    also(slot, tile);
  });

  const float* fine = scan.fine_class_top;
  const float own_top = fmaxf(fmaxf(fine[0], fine[1]), fmaxf(fine[2], fine[3]));
  u32* classes = cluster::size() == 1 ? shared().class_top : shared().own_class_top;
  atomicMax(&classes[threadIdx.x % kClasses], ordinal_of(own_top));
  const float least = kProbs ? 0 : -infinity();
  if (!(unpack(nan_trap, 0) >= least && unpack(nan_trap, kWordElements - 1) >= least)) flag_nan();
  cluster::sync();
  scan.top = detail::merge_classes();
  return scan;
}

/// The index of the first token of this block's group, which may lie past the vocabulary.
inline u32 group_start(u32 group) {
  return cluster::tile_in(group / kTileGroups) * kTileTokens + group % kTileGroups * kGroupTokens;
}

/// How many groups this block has scanned.
inline u32 own_groups() {
  constexpr u32 kFullRuns = kTiles / kRunTiles;
  const u32 last_owner = kFullRuns & (cluster::size() - 1);
  const u32 runs = (kFullRuns >> cluster::shift()) + (cluster::rank() < last_owner ? 1 : 0);
  return (runs * kRunTiles + (cluster::rank() == last_owner ? kTiles % kRunTiles : 0)) *
         kTileGroups;
}

/// The block's groups are dealt out to its threads four at a time; this is a thread's i-th.
inline u32 own_group(u32 i) { return (i / 4 * kThreads + threadIdx.x) * 4 + i % 4; }

/// Bit i is set if own_group(i) has a token at or above `floor`.
inline u32 groups_reaching(float floor) {
  const u32 groups = own_groups();
  u32 reaching = 0;
#pragma unroll
  for (u32 i = 0; i < divide_up(kGroups, 4 * kThreads) * 4; i += 4) {
    if (own_group(i) >= groups) continue;
    const float4 four = *reinterpret_cast<const float4*>(&shared().groups.top[own_group(i)]);
    const u32 bits = (four.x >= floor) | (four.y >= floor) << 1 | (four.z >= floor) << 2 |
                     (four.w >= floor) << 3;
    reaching |= (kTileGroups >= 4 ? bits : bits & ((1U << min(groups - own_group(i), 4U)) - 1))
                << i;
  }
  return reaching;
}

}  // namespace srt
