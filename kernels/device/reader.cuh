// Reading a row of logits or scores. What lies outside the row is never touched.
#pragma once

#include "config.hpp"
#include "core/layout.hpp"
#include "device/ptx.cuh"
#include "device/warp.cuh"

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
    return f16_to_f32(static_cast<u16>(word >> 16 * i));
  } else {
    return float_of(i == 0 ? word << 16 : word & 0xffff0000U);
  }
}

/// A pack: consecutive logits, as they are stored.
template <u32 kLength, Dtype kType = kDtype>
struct Packed {
  static constexpr u32 kTokens = kLength;
  static constexpr u32 kInWord = 4 / size_of(kType);
  static constexpr u32 kWords = kTokens / kInWord;
  u32 words[kWords];

  float operator[](u32 i) const { return unpack<kType>(words[i / kInWord], i % kInWord); }

  /// Element i, for `bit` = 1 << i. Indexing by a variable would put the pack in local memory.
  float selected(u32 bit) const {
    float value = (*this)[0];
#pragma unroll
    for (u32 i = 1; i < kTokens; ++i) value = (bit >> i & 1) != 0 ? (*this)[i] : value;
    return value;
  }

  /// The largest value that is not NaN, or -inf.
  float max() const {
    u32 word = words[0];
#pragma unroll
    for (u32 i = 1; i < kWords; ++i) word = ptx::packed_max<kType>(word, words[i]);
    return fmaxf(fmaxf(unpack<kType>(word, 0), unpack<kType>(word, kInWord - 1)), -infinity());
  }

  /// The smallest value, or NaN if there is one.
  float min_or_nan() const {
    u32 word = words[0];
#pragma unroll
    for (u32 i = 1; i < kWords; ++i) word = ptx::packed_min_or_nan<kType>(word, words[i]);
    return float_of(ptx::packed_min_or_nan<Dtype::f32>(bits_of(unpack<kType>(word, 0)),
                                                       bits_of(unpack<kType>(word, kInWord - 1))));
  }
};

using Octet = Packed<8>;
using Vector = Packed<16 / kElementBytes>;

/// What one lane holds of a tile: every 32nd pack, so that a warp's loads are contiguous.
template <class Pack>
struct Fragment {
  static constexpr u32 kTokens = kTileTokens / warp::kLanes;
  static constexpr u32 kPacks = kTokens / Pack::kTokens;
  Pack packs[kPacks];

  float operator[](u32 i) const { return packs[i / Pack::kTokens][i % Pack::kTokens]; }

  static u32 first_token(u32 tile, u32 pack) {
    return tile * kTileTokens + (pack * warp::kLanes + warp::lane()) * Pack::kTokens;
  }

  static u32 token(u32 tile, u32 i) {
    return first_token(tile, i / Pack::kTokens) + i % Pack::kTokens;
  }
};

/// An Extent says which tokens are in the row:
///   contains(token)
///   contains(first, i)             the same for token i of a pack, which may be cheaper
///   has_vectors(base, first, end)  whether each pack of [first, end) is aligned, and whole
///   has_pack(first)                where it has vectors, whether the row reaches this pack
///   kOutside                       the word that the other tokens read as
///   kOftenMisaligned               whether tiles with no vectors are worth code of their own
template <class Extent, Dtype kType = kDtype>
class Reader {
 public:
  using Octet = Packed<8, kType>;

  Reader(const char* base, Extent extent) : base_(base), extent_(extent) {}

  /// The token's bits, in the low end of a word.
  u32 element(u32 token) const { return element(extent_.contains(token), token, 0); }

  float at(u32 token) const { return unpack<kType>(element(token), 0); }

  /// `first` is a multiple of eight.
  Octet octet(u32 first) const {
    return extent_.has_vectors(base_, first, first + Octet::kTokens)
               ? by_vectors<Octet>(extent_.has_pack(first), first, 0)
               : by_elements<Octet>(first);
  }

  template <class Pack>
  Fragment<Pack> tile(u32 tile) const {
    constexpr u32 kStride = warp::kLanes * Pack::kTokens;
    Fragment<Pack> fragment;
    const u32 first = fragment.first_token(tile, 0);
    const auto fill = [&](auto read) {
#pragma unroll
      for (u32 i = 0; i < fragment.kPacks; ++i) fragment.packs[i] = read(i * kStride);
    };
    const u32 end = (tile + 1) * kTileTokens;
    if (!extent_.has_vectors(base_, tile * kTileTokens, end)) {
      if (Extent::kOftenMisaligned && Pack::kInWord == 2 &&
          extent_.contains(tile * kTileTokens - 1) && extent_.contains(end + 1)) {
        fill([&](u32 offset) { return by_words<Pack>(first, offset); });
      } else {
        fill([&](u32 offset) { return by_elements<Pack>(first + offset); });
      }
    } else if (extent_.has_pack(end - Pack::kTokens)) {
      fill([&](u32 offset) { return by_vectors<Pack>(true, first, offset); });
    } else {
      fill([&](u32 offset) {
        return by_vectors<Pack>(extent_.has_pack(first + offset), first, offset);
      });
    }
    return fragment;
  }

  /// Starts a token's line on its way from memory, without holding registers for it.
  void prefetch(u32 token) const {
    if (extent_.contains(token)) ptx::prefetch_to_l2(address(token));
  }

  const void* address(u32 token) const { return base_ + token * size_of(kType); }

 protected:
  /// As `element`, for a token that is known to be in the row.
  u32 inside(u32 token) const { return element(true, token, 0); }

  const Extent& extent() const { return extent_; }

 private:
  static constexpr u32 kOutside = Extent::kOutside;

  u32 element(bool contained, u32 first, u32 i) const {
    if constexpr (kType == Dtype::f32) {
      return contained ? ptx::load(static_cast<const u32*>(address(first)) + i) : kOutside;
    } else {
      return contained ? ptx::load(static_cast<const u16*>(address(first)) + i) : kOutside >> 16;
    }
  }

  template <class Pack>
  Pack by_vectors(bool contained, u32 first, u32 offset) const {
    Pack pack;
#pragma unroll
    for (u32 i = 0; i < Pack::kWords; i += 4) {
      const uint4* vectors = static_cast<const uint4*>(address(first));
      const uint4 vector = contained ? ptx::load(vectors + offset * size_of(kType) / 16 + i / 4)
                                     : uint4{kOutside, kOutside, kOutside, kOutside};
      pack.words[i] = vector.x;
      pack.words[i + 1] = vector.y;
      pack.words[i + 2] = vector.z;
      pack.words[i + 3] = vector.w;
    }
    return pack;
  }

  /// For 16-bit elements. It may read the token before the pack, and the two after it.
  template <class Pack>
  Pack by_words(u32 first, u32 offset) const {
    const u32 excess = reinterpret_cast<u64>(base_) % 4;
    const auto* words =
        reinterpret_cast<const u32*>(static_cast<const char*>(address(first)) - excess) +
        offset / 2;
    Pack pack;
#pragma unroll
    for (u32 i = 0; i < Pack::kWords; ++i)
      pack.words[i] = __funnelshift_r(ptx::load(words + i), ptx::load(words + i + 1), 8 * excess);
    return pack;
  }

  template <class Pack>
  Pack by_elements(u32 first) const {
    const auto own = [&](u32 i) { return element(extent_.contains(first, i), first, i); };
    Pack pack;
#pragma unroll
    for (u32 i = 0; i < Pack::kWords; ++i)
      pack.words[i] = Pack::kInWord == 1 ? own(i) : __byte_perm(own(2 * i), own(2 * i + 1), 0x5410);
    return pack;
  }

  const char* base_;
  Extent extent_;
};

}  // namespace srt
