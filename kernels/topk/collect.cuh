// The one read of a long row, which lists the scores that reach a threshold.
#pragma once

#include "device/block.cuh"
#include "topk/window.cuh"

namespace srt::topk {

/// Calls visit(bit, place) for each set bit, where the lowest has `first_place`. It goes downwards,
/// since the highest bit takes one slow instruction to find and the lowest takes two.
template <class Visit>
void for_each_bit(u32 mask, u32 first_place, Visit visit) {
#pragma unroll 1
  for (u32 place = first_place + __popc(mask); mask != 0;) {
    const u32 bit = 31 - __clz(mask);
    mask ^= 1U << bit;
    visit(bit, --place);
  }
}

/// Tells which scores of a tile reach a threshold, by comparing values and not keys.
class ThresholdFilter {
 public:
  ThresholdFilter(const Window& window, Key threshold)
      : ties_start_(window.token_of(
            kLastTies ? lesser(precedence(index_of(threshold)), window.length()) : 0)),
        ties_end_(window.token_of(kLastTies ? window.length()
                                            : lesser(index_of(threshold) + 1, window.length()))),
        edge_tile_(window.token_of(precedence(index_of(threshold))) / kTileTokens),
        nan_passes_(ordinal_of(threshold) == 0),
        with_ties_(least_from(ordinal_of(threshold))),
        without_ties_(least_from(ordinal_of(threshold) + 1)) {}

  /// Bit i is for fragment[i].
  u32 passing(const TileFragment& fragment, u32 tile) const {
    const bool ties_pass = kLastTies ? tile > edge_tile_ : tile < edge_tile_;
    u32 mask = at_least(fragment, ties_pass ? with_ties_ : without_ties_);
    if (tile == edge_tile_ || (nan_passes_ && ties_pass)) {
      const u32 with_ties = nan_passes_ ? ~0U : at_least(fragment, with_ties_);
      mask |= with_ties & ~before(ties_start_, tile) & before(ties_end_, tile);
    }
    return mask;
  }

 private:
  /// Past +inf this is NaN, which nothing reaches.
  static float least_from(u32 ordinal) {
    return value_of_ordinal(greater(ordinal, ordinal_of(-infinity())));
  }

  /// Bits are summed as floats, which keeps half of the work off the busier integer units.
  static u32 at_least(const TileFragment& fragment, float least) {
    float halves[2] = {0x1p23F, 0x1p23F};
#pragma unroll
    for (u32 i = 0; i < fragment.kTokens; ++i) {
      const float passes = ptx::one_if_at_least(fragment[i], least);
      halves[i / 16] = fused(passes, static_cast<float>(1U << i % 16), halves[i / 16]);
    }
    return __byte_perm(bits_of(halves[0]), bits_of(halves[1]), 0x5410);
  }

  static u32 before(u32 token, u32 tile) {
    u32 count = 0;
#pragma unroll
    for (u32 i = 0; i < TileFragment::kPacks; ++i)
      count += clamped<i32>(token - TileFragment::first_token(tile, i), 0, Vector::kTokens);
    return static_cast<u32>((1ULL << count) - 1);
  }

  u32 ties_start_;  ///< The tokens from here to `ties_end_` pass with the threshold's own value.
  u32 ties_end_;
  u32 edge_tile_;  ///< That of the threshold's own token.
  bool nan_passes_;
  float with_ties_;
  float without_ties_;
};

namespace detail {

/// From a bit for each score of a lane's fragment, to a bit for each of its 32 consecutive tokens.
inline u32 in_token_order(u32 mask) {
  constexpr u32 kPacks = TileFragment::kPacks;
  // Each group of kPacks lanes transposes its packs.
#pragma unroll
  for (u32 distance = kPacks / 2; distance != 0; distance /= 2) {
    const u32 bits = distance * (32 / kPacks);
    const u32 lower = ~0U / ((1U << bits) + 1);  // Every other field of that many bits.
    const bool upper_lane = (warp::lane() & distance) != 0;
    const u32 other = __shfl_xor_sync(warp::kAll, mask, distance);
    const u32 kept = upper_lane ? ~lower : lower;
    mask = (mask & kept) | (__funnelshift_l(other, other, upper_lane ? 32 - bits : bits) & ~kept);
  }
  constexpr u32 kGroups = warp::kLanes / kPacks;
  return __shfl_sync(warp::kAll, mask, warp::lane() % kGroups * kPacks + warp::lane() / kGroups);
}

/// Lists the tokens of `mask`, counted from `first`. Their scores follow from the cache, which
/// costs less than picking them out of registers. A 16-bit score comes in its aligned word,
/// whose other half may lie just before the window, and is dropped.
inline void append(Slots& slots, const Window& window, u32 first, u32 mask, u32 first_slot) {
  for_each_bit(mask, first_slot, [&](u32 bit, u32 slot) {
    const u32 token = first + bit;
    const u32 before = token % kWordElements;
    slots.tokens[slot] = token;
    ptx::copy_word_async(&slots.scores[slot], window.address(token - before),
                         (before + 1) * kElementBytes);
  });
}

}  // namespace detail

/// This block's tiles of a window, read a round ahead of their use.
class Collector {
 public:
  /// Lives in shared memory.
  struct Storage {
    u32 warp_totals[2][kWarps];
    u32 size;  ///< For the other blocks: this one's candidates, with those that did not fit.
  };

  /// Starts the first round's loads.
  explicit Collector(const Window& window) : window_(window), tiles_(window.own_tiles()) {
    load(warp::index());
  }

  /// Lists the scores that reach `threshold`, in the order of their indices, and returns how many
  /// there are. If that is more than kCandidates, the list is of no use.
  u32 collect(Storage& storage, Slots& slots, Key threshold) {
    const ThresholdFilter filter(window_, threshold);
    u32 size = 0;
#pragma unroll 1
    for (u32 round = 0; round * kWarps < tiles_.length; ++round) {
      const u32 own = round * kWarps + warp::index();
      const u32 tile = tiles_.start + own;
      const u32 passing = own < tiles_.length ? filter.passing(fragment_, tile) : 0;
      load(own + kWarps);
      const u32 mask = detail::in_token_order(passing);
      const block::Sums<u32> sums = block::scan(__popc(mask), storage.warp_totals[round % 2]);
      if (size + sums.total <= kCandidates) {
        detail::append(slots, window_, tile * kTileTokens + warp::lane() * TileFragment::kTokens,
                       mask, size + sums.before);
      }
      size += sums.total;
    }
    ptx::wait_for_copies();
    __syncthreads();
    return size;
  }

 private:
  void load(u32 own) {
    if (own < tiles_.length) fragment_ = window_.tile(tiles_.start + own);
  }

  const Window& window_;
  Span tiles_;
  TileFragment fragment_;
};

}  // namespace srt::topk
