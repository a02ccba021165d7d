// Reading a row of logits. Tokens past the vocabulary read as -inf and touch no memory.
#pragma once

#include "device/cluster.cuh"
#include "device/storage.cuh"

namespace srt {

constexpr Dtype kDtype = Config::kDtype;
constexpr u32 kElementBytes = size_of(kDtype);
constexpr u32 kWordElements = 4 / kElementBytes;

/// The float value of element `i` of a 32-bit word.
inline float unpack(u32 word, u32 i) {
  if constexpr (kDtype == Dtype::f32) {
    return float_of(word);
  } else if constexpr (kDtype == Dtype::f16) {
    return ptx::f16_to_f32(static_cast<u16>(word >> 16 * i));
  } else {
    return float_of(i == 0 ? word << 16 : word & 0xffff0000U);
  }
}

/// Eight consecutive logits, still packed.
struct Octet {
  static constexpr u32 kTokens = 8;
  static constexpr u32 kWords = kTokens / kWordElements;
  u32 words[kWords];

  float operator[](u32 i) const { return unpack(words[i / kWordElements], i % kWordElements); }

  /// The largest value that is not NaN, or -inf.
  float top() const {
    u32 word = words[0];
#pragma unroll
    for (u32 i = 1; i < kWords; ++i) word = ptx::packed_max<kDtype>(word, words[i]);
    return fmaxf(fmaxf(unpack(word, 0), unpack(word, kWordElements - 1)), -infinity());
  }

  /// The smallest value, or NaN if there is one.
  float bottom_or_nan() const {
    u32 word = words[0];
#pragma unroll
    for (u32 i = 1; i < kWords; ++i) word = ptx::packed_min_or_nan<kDtype>(word, words[i]);
    return float_of(ptx::packed_min_or_nan<Dtype::f32>(bits_of(unpack(word, 0)),
                                                       bits_of(unpack(word, kWordElements - 1))));
  }
};

/// One lane's share of a tile: an octet from each quarter, so that a warp's loads are contiguous.
struct TileShare {
  static constexpr u32 kOctets = 4;
  Octet octets[kOctets];

  static u32 first_token(u32 tile, u32 octet) {
    return tile * kTileTokens + (octet * warp::kLanes + warp::lane()) * Octet::kTokens;
  }
};

class Row {
 public:
  explicit Row(const char* logits) : logits_(logits) {}

  float at(u32 token) const { return unpack(element(token), 0); }

  /// `first` is a multiple of eight.
  Octet octet(u32 first) const {
    return has_vectors(first + Octet::kTokens) ? by_vectors(first) : by_elements(first);
  }

  TileShare tile(u32 tile) const {
    TileShare share;
    if (has_vectors((tile + 1) * kTileTokens)) {
#pragma unroll
      for (u32 i = 0; i < share.kOctets; ++i)
        share.octets[i] = by_vectors(share.first_token(tile, i));
    } else {
#pragma unroll
      for (u32 i = 0; i < share.kOctets; ++i)
        share.octets[i] = by_elements(share.first_token(tile, i));
    }
    return share;
  }

  /// Starts the tile in `slot` on its way from memory, without holding registers for it.
  void prefetch(u32 slot) const {
    constexpr u32 kLineBytes = 128;
    const u32 offset = warp::lane() * kLineBytes;
    const u32 byte = cluster::tile_in(slot) * kTileTokens * kElementBytes + offset;
    if (offset < kTileTokens * kElementBytes && byte < kVocab * kElementBytes) {
      ptx::prefetch_to_l2(logits_ + byte);
    }
  }

  /// Calls visit(slot, share) in every lane of a warp, for each of this block's tiles.
  template <class Visit>
  void for_each_tile(Visit visit) const {
#pragma unroll 1
    for (u32 slot = warp::index(); cluster::tile_in(slot) < kTiles; slot += kWarps) {
      const TileShare share = tile(cluster::tile_in(slot));
      // On an H100 this gains 5% on 16-bit rows. An f32 tile has enough bytes in flight without it.
      if constexpr (kElementBytes == 2) prefetch(slot + kWarps);
      visit(slot, share);
    }
  }

  /// The same tokens by visit(slot, first, octet), which is compiled once and not four times.
  template <class Visit>
  void for_each_octet(Visit visit) const {
    for_each_tile([&](u32 slot, TileShare share) {
#pragma unroll 1
      for (u32 i = 0; i < share.kOctets; ++i) {
        visit(slot, share.first_token(cluster::tile_in(slot), i), share.octets[0]);
#pragma unroll
        for (u32 j = 1; j < share.kOctets; ++j) share.octets[j - 1] = share.octets[j];
      }
    });
  }

 private:
  static constexpr u32 kMasked = kDtype == Dtype::f32   ? 0xff800000U
                                 : kDtype == Dtype::f16 ? 0xfc00fc00U
                                                        : 0xff80ff80U;

  /// Whether each octet below `end` is aligned, and wholly inside or outside the vocabulary.
  bool has_vectors(u32 end) const {
    return reinterpret_cast<u64>(logits_) % 16 == 0 &&
           (kVocab % Octet::kTokens == 0 || end <= kVocab);
  }

  u32 element(u32 token) const {
    if constexpr (kDtype == Dtype::f32) {
      return token < kVocab ? __ldg(reinterpret_cast<const u32*>(logits_) + token) : kMasked;
    } else {
      return token < kVocab ? __ldg(reinterpret_cast<const u16*>(logits_) + token) : kMasked >> 16;
    }
  }

  Octet by_vectors(u32 first) const {
    Octet octet;
#pragma unroll
    for (u32 i = 0; i < Octet::kWords; i += 4) {
      const uint4 vector = first < kVocab
                               ? ptx::load_16_bytes(logits_ + first * kElementBytes + i * 4)
                               : uint4{kMasked, kMasked, kMasked, kMasked};
      octet.words[i] = vector.x;
      octet.words[i + 1] = vector.y;
      octet.words[i + 2] = vector.z;
      octet.words[i + 3] = vector.w;
    }
    return octet;
  }

  Octet by_elements(u32 first) const {
    Octet octet;
#pragma unroll
    for (u32 i = 0; i < Octet::kWords; ++i) {
      const u32 token = first + i * kWordElements;
      octet.words[i] =
          kWordElements == 1 ? element(token) : element(token) | element(token + 1) << 16;
    }
    return octet;
  }

  const char* logits_;
};

}  // namespace srt
