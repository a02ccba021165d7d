// The arguments of one `sample` call, as the kernel and the CPU back end receive them.
#pragma once

#include "shared/philox.hpp"

namespace srt {

/// Bits of a row's status. The public header has the same values.
constexpr u32 kStatusNan = 1;
constexpr u32 kStatusEmpty = 2;
constexpr u32 kStatusBadParameter = 4;
constexpr u32 kStatusBits = 3;

/// A scalar, or an array of 32-bit or 64-bit elements that takes its place.
template <class Scalar, class Narrow, class Wide>
struct Parameter {
  const void* array;
  Scalar scalar;
  bool wide;
  bool per_row;  ///< False for a scalar, and for an array of one element that serves every row.

  /// A row's element as it lies in memory. Fetching several before decoding any lets the reads
  /// overlap.
  struct Raw {
    Narrow narrow;
    Wide wide;
  };

  [[nodiscard]] Raw fetch(u32 row) const {
    const u32 i = per_row ? row : 0;
    return {array != nullptr && !wide ? static_cast<const Narrow*>(array)[i] : Narrow{},
            array != nullptr && wide ? static_cast<const Wide*>(array)[i] : Wide{}};
  }

  [[nodiscard]] Scalar decode(Raw raw) const {
    if (array == nullptr) return scalar;
    return wide ? static_cast<Scalar>(raw.wide) : static_cast<Scalar>(raw.narrow);
  }

  [[nodiscard]] Scalar at(u32 row) const { return decode(fetch(row)); }
};

using RealParameter = Parameter<float, float, double>;
using IntegerParameter = Parameter<i64, i32, i64>;

struct SampleParams {
  const void* logits;
  u64 row_stride;  ///< In elements.
  void* tokens;
  u32* status;  ///< May be null.
  u32* marks;   ///< One word per status bit, set once any row has raised that bit.
  u32 batch;
  u32 draws;
  bool wide_tokens;
  RealParameter temperature;
  IntegerParameter top_k;
  RealParameter top_p;
  RealParameter min_p;
  IntegerParameter seed;
  IntegerParameter position;

  [[nodiscard]] Bits128 random(u32 row, u32 draw) const {
    const auto raw_seed = seed.fetch(row);
    const auto raw_position = position.fetch(row);
    const auto given = static_cast<u64>(seed.decode(raw_seed));
    return random_bits(seed.per_row ? given : mix_seed(given, row),
                       static_cast<u64>(position.decode(raw_position)) + draw, Stream::draw);
  }

  void write_token(u32 output, u32 token) const {
    if (wide_tokens) {
      static_cast<i64*>(tokens)[output] = token;
    } else {
      static_cast<i32*>(tokens)[output] = static_cast<i32>(token);
    }
  }
};

}  // namespace srt
