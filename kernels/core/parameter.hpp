// What the arguments of every operation are made of.
#pragma once

#include "core/overlap.hpp"

namespace srt {

/// Bits of a row's status. The public header has the same values.
constexpr u32 kStatusNan = 1;
constexpr u32 kStatusEmpty = 2;
constexpr u32 kStatusBadParameter = 4;
constexpr u32 kStatusBadId = 8;
constexpr u32 kStatusBits = 4;

/// `marks` has a word for each status bit, which is set once any row has raised that bit.
inline void report_status(u32* statuses, u32* marks, u32 row, u32 status) {
  if (statuses != nullptr) statuses[row] = status;
  SRT_ROLLED
  for (u32 bit = 0; status >> bit != 0; ++bit) {
    if ((status >> bit & 1) == 0) continue;
#ifdef __CUDACC_RTC__
    marks[bit] = 1;
#else
    __atomic_store_n(&marks[bit], 1, __ATOMIC_RELAXED);
#endif
  }
}

/// The valid values of a real parameter. No range contains NaN.
struct Range {
  float low;
  float high;
  bool excludes_low = false;

  [[nodiscard]] constexpr bool contains(float x) const {
    return (excludes_low ? x > low : x >= low) && x <= high;
  }
};

constexpr Range kFinite{-kLargestFloat, kLargestFloat};
constexpr Range kPositive{0, kLargestFloat, true};
constexpr Range kNotNegative{0, kLargestFloat};
constexpr Range kFractions{0, 1};

inline bool is_finite(float x) { return kFinite.contains(x); }

/// How a parameter's array holds its elements. Only a real one may have 16 bits.
enum class Element : u8 { bits32, bits64, f16, bf16 };

/// A scalar, or an array that takes its place.
template <class Scalar, class Narrow, class Wide>
struct Parameter {
  static constexpr bool kReal = sizeof(Scalar) == sizeof(float);

  const void* array;
  Scalar scalar;
  Element element;  ///< bits32 for a scalar.
  bool per_row;     ///< False for a scalar, and for an array of one element that serves every row.

  /// A row's element as it lies in memory. Fetching several before decoding any lets the reads
  /// overlap.
  struct Raw {
    Narrow narrow;
    Wide wide;
    u16 half;
  };

  static Parameter of(Scalar value) { return {nullptr, value, Element::bits32, false}; }

  [[nodiscard]] bool is_half() const { return kReal && element >= Element::f16; }
  [[nodiscard]] u32 element_bytes() const {
    return is_half() ? 2 : element == Element::bits64 ? 8 : 4;
  }

  [[nodiscard]] Raw fetch(u32 row) const {
    if (array != nullptr) wait_for_earlier_kernels();
    const u32 i = per_row ? row : 0;
    return {array != nullptr && element == Element::bits32 ? static_cast<const Narrow*>(array)[i]
                                                           : Narrow{},
            element == Element::bits64 ? static_cast<const Wide*>(array)[i] : Wide{},
            is_half() ? static_cast<const u16*>(array)[i] : u16{}};
  }

  [[nodiscard]] Scalar decode(Raw raw) const {
    if (array == nullptr) return scalar;
    if constexpr (kReal) {
      if (is_half()) return element == Element::f16 ? f16_to_f32(raw.half) : bf16_to_f32(raw.half);
    }
    return element == Element::bits64 ? static_cast<Scalar>(raw.wide)
                                      : static_cast<Scalar>(raw.narrow);
  }

  [[nodiscard]] Scalar at(u32 row) const { return decode(fetch(row)); }
};

/// Gives each of these copies the row's value as its scalar. Their reads overlap, and if all are
/// scalars already, a kernel skips the code for arrays.
template <class... Parameters>
void read_row(u32 row, Parameters&... copies) {
  if (((copies.array == nullptr) && ...)) return;
  [&](auto... raw) { ((copies.scalar = copies.decode(raw)), ...); }(copies.fetch(row)...);
}

using RealParameter = Parameter<float, float, double>;
using IntegerParameter = Parameter<i64, i32, i64>;

/// A row of ids, of which kPadding is none.
struct IdList {
  static constexpr i32 kPadding = -1;

  const void* ids;
  u32 size;
  bool wide;

  /// An id that int32 does not hold is still out of range.
  static i32 narrowed(i64 id) {
    const auto low = static_cast<i32>(id);
    return static_cast<i32>(id >> 32) == low >> 31 ? low : kPadding - 1;
  }

  /// Without its first `count` ids.
  [[nodiscard]] IdList from(u32 count) const {
    return {static_cast<const char*>(ids) + u64{count} * (wide ? 8 : 4), size - count, wide};
  }

  [[nodiscard]] i32 operator[](u32 i) const {
    return wide ? narrowed(static_cast<const i64*>(ids)[i]) : static_cast<const i32*>(ids)[i];
  }

  /// Takes off the last id that is not padding. Gives padding if there is none.
  i32 pop() {
    i32 id = kPadding;
    while (size != 0 && id == kPadding) id = (*this)[--size];
    return id;
  }
};

/// Rows of 32-bit or 64-bit elements. Without any, the width is 0.
struct Table {
  const void* data;
  u64 row_stride;  ///< In elements.
  u32 width;
  bool wide;

  [[nodiscard]] u32 element_bytes() const { return wide ? 8 : 4; }

  [[nodiscard]] const void* row(u32 index) const {
    return static_cast<const char*>(data) + index * row_stride * element_bytes();
  }

  [[nodiscard]] IdList ids(u32 index) const { return {row(index), width, wide}; }
};

/// Sets an element of an array of int64, or else of int32.
inline void write_id(void* ids, bool wide, u64 at, i64 id) {
  if (wide) {
    static_cast<i64*>(ids)[at] = id;
  } else {
    static_cast<i32*>(ids)[at] = static_cast<i32>(id);
  }
}

}  // namespace srt
