// Applying a bit for each token to stored logits.
//
// Bitmaps have a word for 32 consecutive tokens. So each lane holds one word of a tile's bits,
// while its four octets of that tile lie in the words of other lanes.
#pragma once

#include "device/reader.cuh"

namespace srt::sampler {

constexpr u32 kTileOctets = Fragment<Octet>::kPacks;  ///< That a lane has of a tile.

/// The first of the tokens in the lane's word.
inline u32 word_start(u32 tile) { return tile * kTileTokens + warp::lane() * 32; }

/// The lane whose word includes this lane's octet i.
inline u32 word_lane(u32 i) { return i * 8 + warp::lane() / 4; }

/// Where the lane's octets lie in their words.
inline u32 place_in_word() { return warp::lane() % 4 * 8; }

/// From the lanes' words to the bits of this lane's octet i. For a whole warp.
inline u32 octet_bits(u32 word, u32 i) {
  return __shfl_sync(warp::kAll, word, word_lane(i)) >> place_in_word();
}

/// The octet with its elements replaced by those of the word `kOutside`, unless they are `allowed`.
template <u32 kOutside, Dtype kType>
Packed<8, kType> masked(Packed<8, kType> octet, u32 allowed) {
#pragma unroll
  for (u32 i = 0; i < octet.kWords; ++i) {
    u32& word = octet.words[i];
    if constexpr (kType == Dtype::f32) {
      word = (allowed >> i & 1) != 0 ? word : kOutside;
    } else {
      // Bit j of these four goes to the top of byte j.
      const u32 signs = (allowed >> i / 2 * 4 & 0xf) * 0x10204080U;
      const u32 kept =
          i % 2 == 0 ? ptx::permute_bytes<0x9988>(signs) : ptx::permute_bytes<0xbbaa>(signs);
      word = (word & kept) | (kOutside & ~kept);
    }
  }
  return octet;
}

}  // namespace srt::sampler
