// Reading a row of logits or scores. What lies outside the row is never touched.
#pragma once

#include "config.hpp"
#include "device/ptx.cuh"
#include "device/warp.cuh"
#include "shared/layout.hpp"

namespace srt {

constexpr Dtype kDtype = Config::kDtype;
constexpr u32 kElementBytes = size_of(kDtype);
constexpr u32 kWordElements = 4 / kElementBytes;

/// The float value of element `i` of a 32-bit word.
template <Dtype kType = kDtype>
float unpack(u32 word, u32 i) {
  if constexpr (kType == Dtype::f32) {
    return float_of(word);
  } else if constexpr (kType == Dtype::f16) {
    return ptx::f16_to_f32(static_cast<u16>(word >> 16 * i));
  } else {
    return float_of(i == 0 ? word << 16 : word & 0xffff0000U);
  }
}

/// Consecutive logits, still packed.
template <u32 kLength, Dtype kType = kDtype>
struct Piece {
  static constexpr u32 kTokens = kLength;
  static constexpr u32 kInWord = 4 / size_of(kType);
  static constexpr u32 kWords = kTokens / kInWord;
  u32 words[kWords];

  float operator[](u32 i) const { return unpack<kType>(words[i / kInWord], i % kInWord); }

  /// Element i, for `bit` = 1 << i. Indexing by a variable would put the piece in local memory.
  float selected(u32 bit) const {
    float value = (*this)[0];
#pragma unroll
    for (u32 i = 1; i < kTokens; ++i) value = (bit >> i & 1) != 0 ? (*this)[i] : value;
    return value;
  }

  /// The largest value that is not NaN, or -inf.
  float top() const {
    u32 word = words[0];
#pragma unroll
    for (u32 i = 1; i < kWords; ++i) word = ptx::packed_max<kType>(word, words[i]);
    return fmaxf(fmaxf(unpack<kType>(word, 0), unpack<kType>(word, kInWord - 1)), -infinity());
  }

  /// The smallest value, or NaN if there is one.
  float bottom_or_nan() const {
    u32 word = words[0];
#pragma unroll
    for (u32 i = 1; i < kWords; ++i) word = ptx::packed_min_or_nan<kType>(word, words[i]);
    return float_of(ptx::packed_min_or_nan<Dtype::f32>(bits_of(unpack<kType>(word, 0)),
                                                       bits_of(unpack<kType>(word, kInWord - 1))));
  }
};

using Octet = Piece<8>;
using Vector = Piece<16 / kElementBytes>;

/// One lane's share of a tile: every 32nd piece, so that a warp's loads are contiguous.
template <class Piece>
struct Share {
  static constexpr u32 kTokens = kTileTokens / warp::kLanes;
  static constexpr u32 kPieces = kTokens / Piece::kTokens;
  Piece pieces[kPieces];

  float operator[](u32 i) const { return pieces[i / Piece::kTokens][i % Piece::kTokens]; }

  static u32 first_token(u32 tile, u32 piece) {
    return tile * kTileTokens + (piece * warp::kLanes + warp::lane()) * Piece::kTokens;
  }

  static u32 token(u32 tile, u32 i) {
    return first_token(tile, i / Piece::kTokens) + i % Piece::kTokens;
  }
};

/// An Extent says which tokens are in the row:
///   contains(token)
///   contains(first, i)             the same for token i of a piece, which may be cheaper
///   has_vectors(base, first, end)  whether each piece of [first, end) is aligned, and whole
///   has_piece(first)               where it has vectors, whether the row reaches this piece
///   kOutside                       the word that the other tokens read as
template <class Extent, Dtype kType = kDtype>
class Reader {
 public:
  using Octet = Piece<8, kType>;

  Reader(const char* base, Extent extent) : base_(base), extent_(extent) {}

  /// The token's bits, in the low end of a word.
  u32 element(u32 token) const { return element(extent_.contains(token), token, 0); }

  float at(u32 token) const { return unpack<kType>(element(token), 0); }

  /// `first` is a multiple of eight.
  Octet octet(u32 first) const {
    return extent_.has_vectors(base_, first, first + Octet::kTokens)
               ? by_vectors<Octet>(extent_.has_piece(first), first, 0)
               : by_elements<Octet>(first);
  }

  template <class Piece>
  Share<Piece> tile(u32 tile) const {
    constexpr u32 kStride = warp::kLanes * Piece::kTokens;
    Share<Piece> share;
    const u32 first = share.first_token(tile, 0);
    const auto fill = [&](auto read) {
#pragma unroll
      for (u32 i = 0; i < share.kPieces; ++i) share.pieces[i] = read(i * kStride);
    };
    const u32 end = (tile + 1) * kTileTokens;
    if (!extent_.has_vectors(base_, tile * kTileTokens, end)) {
      fill([&](u32 offset) { return by_elements<Piece>(first + offset); });
    } else if (extent_.has_piece(end - Piece::kTokens)) {
      fill([&](u32 offset) { return by_vectors<Piece>(true, first, offset); });
    } else {
      fill([&](u32 offset) {
        return by_vectors<Piece>(extent_.has_piece(first + offset), first, offset);
      });
    }
    return share;
  }

  /// Starts a token's line on its way from memory, without holding registers for it.
  void prefetch(u32 token) const {
    if (extent_.contains(token)) ptx::prefetch_to_l2(address(token));
  }

  const void* address(u32 token) const { return base_ + token * size_of(kType); }

 protected:
  const Extent& extent() const { return extent_; }

 private:
  static constexpr u32 kOutside = Extent::kOutside;

  u32 element(bool contained, u32 first, u32 i) const {
    if constexpr (kType == Dtype::f32) {
      return contained ? __ldg(static_cast<const u32*>(address(first)) + i) : kOutside;
    } else {
      return contained ? __ldg(static_cast<const u16*>(address(first)) + i) : kOutside >> 16;
    }
  }

  template <class Piece>
  Piece by_vectors(bool contained, u32 first, u32 offset) const {
    Piece piece;
#pragma unroll
    for (u32 i = 0; i < Piece::kWords; i += 4) {
      const uint4 vector = contained ? ptx::load_16_bytes(static_cast<const char*>(address(first)) +
                                                          offset * size_of(kType) + i * 4)
                                     : uint4{kOutside, kOutside, kOutside, kOutside};
      piece.words[i] = vector.x;
      piece.words[i + 1] = vector.y;
      piece.words[i + 2] = vector.z;
      piece.words[i + 3] = vector.w;
    }
    return piece;
  }

  template <class Piece>
  Piece by_elements(u32 first) const {
    const auto own = [&](u32 i) { return element(extent_.contains(first, i), first, i); };
    Piece piece;
#pragma unroll
    for (u32 i = 0; i < Piece::kWords; ++i)
      piece.words[i] =
          Piece::kInWord == 1 ? own(i) : __byte_perm(own(2 * i), own(2 * i + 1), 0x5410);
    return piece;
  }

  const char* base_;
  Extent extent_;
};

}  // namespace srt
