// The one order of tokens: larger value first, then smaller index.
#pragma once

#include "core/scalar.hpp"

namespace srt {

constexpr u32 kIndexBits = 22;
constexpr u32 kMaxVocab = 1U << kIndexBits;
constexpr u32 kLastIndex = kMaxVocab - 1;

/// An integer that orders as the value does. Adding zero turns -0 into +0. Not for NaN.
inline u32 ordinal_of(float value) {
  const u32 bits = bits_of(value + 0.0F);
  return bits ^ (static_cast<u32>(static_cast<i32>(bits) >> 31) | 0x80000000U);
}

/// For any value: every NaN gets 0, and so ranks after -inf.
inline u32 ordinal_with_nan_last(float value) { return value == value ? ordinal_of(value) : 0; }

inline float value_of_ordinal(u32 ordinal) {
  return float_of((ordinal & 0x80000000U) != 0 ? ordinal ^ 0x80000000U : ~ordinal);
}

/// The next float up. That of +inf is a NaN, which no value reaches.
inline float next_above(float value) { return value_of_ordinal(ordinal_of(value) + 1); }

/// A token's place in the order. Larger keys come first, and no two tokens of a row share one.
using Key = u64;

inline Key key_of_ordinal(u32 ordinal, u32 index) {
  return static_cast<Key>(ordinal) << kIndexBits | (kLastIndex - index);
}

inline Key key_of(float value, u32 index) { return key_of_ordinal(ordinal_of(value), index); }

inline u32 ordinal_of(Key key) { return static_cast<u32>(key >> kIndexBits); }

inline float value_of(Key key) { return value_of_ordinal(ordinal_of(key)); }

inline u32 index_of(Key key) { return kLastIndex - (static_cast<u32>(key) & kLastIndex); }

/// The prefix of the order that ends at a key.
struct Boundary {
  float value;
  u32 index;

  static Boundary at(Key last) { return {value_of(last), index_of(last)}; }

  [[nodiscard]] bool keeps(float x, u32 token) const {
    const bool ahead = token <= index;
    return x > value || (x >= value && ahead);
  }
};

/// The tokens ahead of a key. By default there are none.
struct Ceiling {
  float value = infinity();
  u32 index = 0;

  static Ceiling at(Key first) { return {value_of(first), index_of(first)}; }

  [[nodiscard]] bool drops(float x, u32 token) const {
    const bool ahead = token < index;
    return x > value || (x >= value && ahead);
  }
};

/// The last place of a token that is not masked.
inline Key last_key() { return key_of(-kLargestFloat, kLastIndex); }

}  // namespace srt
