// Masks with a bit for each of a thread's 32 scores.
#pragma once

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

/// Lists `first` plus the number of each set bit, in shared memory. It finds four side by side.
inline void list_bits(u32 mask, u32 first, u16* list) {
#pragma unroll 1
  for (; mask != 0; list += 4) {
#pragma unroll
    for (u32 i = 0; i < 4; ++i) {
      const u32 lowest = mask & -mask;
      mask ^= lowest;
      ptx::store_if(lowest != 0, list + i, first + 31 - __clz(lowest));
    }
  }
}

/// Which scores are above a bracket, and which are in it.
struct Split {
  u32 above;
  u32 within;
};

/// Tells which scores of a fragment reach a value. Nothing reaches NaN.
class Cutoff {
 public:
  explicit Cutoff(float least) : word_(rounded_up(least)) {}

  /// Bit i is for fragment[i].
  u32 reached(const TileFragment& fragment) const {
    const auto word = [&](u32 i) {
      return fragment.packs[i / Vector::kWords].words[i % Vector::kWords];
    };
    if constexpr (kDtype == Dtype::f32) {
      // Bits are summed as floats, which keeps half of the work off the busier integer units.
      float halves[2] = {0x1p23F, 0x1p23F};
#pragma unroll
      for (u32 i = 0; i < TileFragment::kTokens; ++i) {
        const float passes = ptx::one_if_at_least(float_of(word(i)), float_of(word_));
        halves[i / 16] = fused(passes, static_cast<float>(1U << i % 16), halves[i / 16]);
      }
      return __byte_perm(bits_of(halves[0]), bits_of(halves[1]), 0x5410);
    } else {
      // Each of these has the even bits of 16 scores in its low half, and the odd in its high one.
      u32 halves[2] = {};
#pragma unroll
      for (u32 i = 0; i < TileFragment::kTokens / 2; ++i)
        halves[i / 8] |= ptx::packed_at_least<kDtype>(word(i), word_) & 0x20001U << i % 8 * 2;
      return __byte_perm(halves[0], halves[1], 0x5410) | __byte_perm(halves[0], halves[1], 0x7632);
    }
  }

 private:
  /// A word of the smallest element that is at least x.
  static u32 rounded_up(float x) {
    if constexpr (kDtype == Dtype::f32) return bits_of(x);
    const u32 nearest = kDtype == Dtype::f16 ? ptx::f32_to_f16(x) : ptx::f32_to_bf16(x);
    const u32 next = x > 0 ? nearest + 1 : nearest - 1;
    return (unpack(nearest, 0) < x ? next : nearest) * 0x10001U;
  }

  u32 word_;
};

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
    u32 mask = Cutoff(ties_pass ? with_ties_ : without_ties_).reached(fragment);
    if (tile == edge_tile_ || (nan_passes_ && ties_pass)) {
      const u32 with_ties = nan_passes_ ? ~0U : with_ties_.reached(fragment);
      mask |= with_ties & ~before(ties_start_, tile) & before(ties_end_, tile);
    }
    return mask;
  }

 private:
  /// Past +inf this is NaN.
  static float least_from(u32 ordinal) {
    return value_of_ordinal(greater(ordinal, ordinal_of(-infinity())));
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
  Cutoff with_ties_;
  Cutoff without_ties_;
};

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

}  // namespace srt::topk
