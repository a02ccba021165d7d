// The maxima that the scan of a row leaves in shared memory: of its groups, and of its classes.
#pragma once

#include "sampler/row.cuh"

namespace srt::sampler {

constexpr u32 kGroupTokens = kShape.group_tokens();
constexpr u32 kGroupOctets = kGroupTokens / Octet::kTokens;

/// The maximum of each of this block's groups, so that a later pass can skip most of the row.
class GroupMaxima {
 public:
  void clear() {
    if (clears_words()) hot_count_ = 0;
  }

  /// Reduces the maxima of the lanes' octets to those of the tile's groups. For a whole warp.
  void store(u32 slot, const float (&octets)[kTileOctets]) {
    constexpr u32 kGroupLanes = lesser(kGroupOctets, warp::kLanes);
    const u32 lane = warp::lane();
    float* stored = maxima_ + slot * kTileGroups + lane / kGroupLanes;
    const auto across = [](float x, u32 first_distance) {
#pragma unroll
      for (u32 distance = first_distance; distance < kGroupLanes; distance *= 2)
        x = fmaxf(x, __shfl_xor_sync(warp::kAll, x, distance));
      return x;
    };
    if constexpr (kGroupTokens == kTileTokens) {
      const float x = across(fmaxf(fmaxf(octets[0], octets[1]), fmaxf(octets[2], octets[3])), 1);
      if (lane == 0) *stored = x;
    } else if constexpr (kGroupLanes < 4) {
#pragma unroll
      for (u32 i = 0; i < kTileOctets; ++i) {
        const float x = across(octets[i], 1);
        if (lane % kGroupLanes == 0) stored[i * (warp::kLanes / kGroupLanes)] = x;
      }
    } else {
      // Two lanes that swap a value reduce two at once. Lane i of four ends with octet i.
      const auto halve = [&](float even, float odd, u32 distance) {
        const bool is_odd = (lane & distance) != 0;
        return fmaxf(is_odd ? odd : even,
                     __shfl_xor_sync(warp::kAll, is_odd ? even : odd, distance));
      };
      const float x =
          across(halve(halve(octets[0], octets[1], 1), halve(octets[2], octets[3], 1), 2), 4);
      if (lane % kGroupLanes < 4) stored[lane % 4 * (warp::kLanes / kGroupLanes)] = x;
    }
  }

  /// The first token of this thread's first group that reaches `threshold`, or all ones.
  u32 first_reaching(float threshold) const {
    const u32 bits = reaching(threshold);
    return bits == 0 ? ~0U : start_of(own_group(__ffs(bits) - 1));
  }

  /// Lists the hot groups, which reach `threshold`, in any order. For the whole block, once after
  /// each `clear`.
  void list_hot(float threshold) {
    u32 bits = reaching(threshold);
    if (bits != 0) {
      u32 place = atomicAdd(&hot_count_, __popc(bits));
#pragma unroll 1
      for (; bits != 0; bits &= bits - 1)
        hot_[place++] = static_cast<u16>(start_of(own_group(__ffs(bits) - 1)) / kGroupTokens);
    }
    __syncthreads();  // The list of hot groups is complete.
  }

  u32 hot_count() const { return hot_count_; }

  /// The first token of a hot group.
  u32 hot_start(u32 place) const { return hot_[place] * kGroupTokens; }

  /// Calls visit(first, octet), with Row::positive_values, once for each octet of the groups that
  /// reach `threshold`. If nearly all do, it takes all, and saves the list. It is used as
  /// `list_hot` is.
  template <class Visit>
  void for_each_hot_octet(Row row, float threshold, Visit visit) {
    const u32 groups = own_groups();
    const bool reaches = groups != 0 && maxima_[warp::lane() * groups / warp::kLanes] >= threshold;
    const bool takes_all = __popc(__ballot_sync(warp::kAll, reaches)) >= 24;
    if (!takes_all) list_hot(threshold);
    const u32 octets = (takes_all ? groups : hot_count_) * kGroupOctets;
    const auto start = [&](u32 n) {
      if (n >= octets) return kTiles * kTileTokens;
      return (takes_all ? start_of(n / kGroupOctets) : hot_start(n / kGroupOctets)) +
             n % kGroupOctets * Octet::kTokens;
    };
    row.for_each_window([&](Row::Window window) {
      u32 next_first = start(threadIdx.x);
      Row::Loaded<Row::Stored> next = row.load_octet(next_first);
#pragma unroll 1
      for (u32 n = threadIdx.x; n < octets; n += kThreads) {
        const u32 first = next_first;
        const Row::Loaded<Row::Stored> loaded = next;
        next_first = start(n + kThreads);
        next = row.load_octet(next_first);
        if (window.holds(first)) visit(first, row.positive_values(loaded, first));
      }
    });
  }

 private:
  static constexpr u32 kGroups = kShape.groups();
  static constexpr u32 kTileGroups = kTileTokens / kGroupTokens;

  /// It may lie past the vocabulary.
  static u32 start_of(u32 group) {
    return tile_in(group / kTileGroups) * kTileTokens + group % kTileGroups * kGroupTokens;
  }

  /// How many groups this block has scanned.
  static u32 own_groups() {
    constexpr u32 kFullRuns = kTiles / kRunTiles;
    const u32 last_owner = kFullRuns & (cluster::size() - 1);
    const u32 runs = (kFullRuns >> cluster::shift()) + (cluster::rank() < last_owner ? 1 : 0);
    return (runs * kRunTiles + (cluster::rank() == last_owner ? kTiles % kRunTiles : 0)) *
           kTileGroups;
  }

  /// The block's groups are dealt out to its threads four at a time; this is a thread's i-th.
  static u32 own_group(u32 i) { return (i / 4 * kThreads + threadIdx.x) * 4 + i % 4; }

  /// Bit i is set if own_group(i) has a token at or above `threshold`.
  u32 reaching(float threshold) const {
    const u32 groups = own_groups();
    u32 result = 0;
#pragma unroll
    for (u32 i = 0; i < divide_up(kGroups, 4 * kThreads) * 4; i += 4) {
      if (own_group(i) >= groups) continue;
      const float4 four = *reinterpret_cast<const float4*>(&maxima_[own_group(i)]);
      const u32 bits = (four.x >= threshold) | (four.y >= threshold) << 1 |
                       (four.z >= threshold) << 2 | (four.w >= threshold) << 3;
      result |= (kTileGroups >= 4 ? bits : bits & ((1U << min(groups - own_group(i), 4U)) - 1))
                << i;
    }
    return result;
  }

  alignas(16) float maxima_[divide_up(kGroups, 4U) * 4];
  u16 hot_[kGroups];  ///< Counted from the start of the row.
  u32 hot_count_;
};

/// The row's octets are dealt into this many classes in turn.
constexpr u32 kClasses = all_pairs::kEntries;

/// The maximum of each class over the whole row, and whether the row has a NaN. The other blocks
/// read it, and no barrier of the cluster need follow.
class ClassMaxima {
 public:
  void clear() {
    if (threadIdx.x < kClasses) of_block_[threadIdx.x] = of_row_[threadIdx.x] = 0;
    if (clears_words()) block_has_nan_ = row_has_nan_ = 0;
  }

  /// Takes the maximum of all that this thread has read.
  void add(float own_max) {
    u32* ordinals = cluster::size() == 1 ? of_row_ : of_block_;
    atomicMax(&ordinals[threadIdx.x % kClasses], ordinal_of(own_max));
  }

  void add_nan() { atomicOr(cluster::size() == 1 ? &row_has_nan_ : &block_has_nan_, 1U); }

  /// Adds what the other blocks have added, and returns the row's maximum. For the whole cluster.
  float merge() {
    cluster::sync();
    if (cluster::size() > 1) {
      constexpr u32 kReaders = kThreads / kClasses;
      const u32 own_class = threadIdx.x % kClasses;
      u32 ordinals[kMaxBlocksPerRow / kReaders];
#pragma unroll
      for (u32 i = 0; i < kMaxBlocksPerRow; i += kReaders) {
        const u32 from = i + threadIdx.x / kClasses;
        ordinals[i / kReaders] =
            from < cluster::size() ? *ptx::in_block(&of_block_[own_class], from) : 0;
      }
      const bool has_nan =
          threadIdx.x < cluster::size() && *ptx::in_block(&block_has_nan_, threadIdx.x) != 0;
      u32 largest = 0;
#pragma unroll
      for (const u32 ordinal : ordinals) largest = max(largest, ordinal);
      atomicMax(&of_row_[own_class], largest);
      if (has_nan) atomicOr(&row_has_nan_, 1U);
      __syncthreads();
    }
    const uint4 four = four_ordinals();
    return value_of_ordinal(warp::max(max(max(four.x, four.y), max(four.z, four.w))));
  }

  // The rest are for after `merge`.

  bool has_nan() const { return row_has_nan_ != 0; }
  const u32* ordinals() const { return of_row_; }

  /// The lane's, so that a warp holds them all.
  uint4 four_ordinals() const { return reinterpret_cast<const uint4*>(of_row_)[warp::lane()]; }

  /// A value that at least `count` tokens reach, or -inf. For a whole warp, as is the next.
  float reached_by(u32 count) const {
    const uint4 four = four_ordinals();
    u32 found = 0;
#pragma unroll 1
    for (u32 bit = 1U << 31; bit >= 1U << 18; bit >>= 1) {
      const u32 tried = found | bit;
      const u32 own = (four.x >= tried) + (four.y >= tried) + (four.z >= tried) + (four.w >= tried);
      found = warp::sum(own) >= count ? tried : found;
    }
    return fmaxf(value_of_ordinal(found), -infinity());
  }

  float smallest() const {
    const uint4 four = four_ordinals();
    return value_of_ordinal(warp::min(min(min(four.x, four.y), min(four.z, four.w))));
  }

 private:
  alignas(16) u32 of_block_[kClasses];
  alignas(16) u32 of_row_[kClasses];
  u32 block_has_nan_;
  u32 row_has_nan_;
};

}  // namespace srt::sampler
