// The arguments of one `sample` call, as the kernel and the CPU back end receive them.
#pragma once

#include "shared/parameter.hpp"
#include "shared/philox.hpp"

namespace srt {

struct SampleParams {
  const void* logits;
  u64 row_stride;  ///< In elements.
  void* tokens;
  u32* status;  ///< May be null.
  u32* marks;   ///< See report_status.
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

  void write_token(u32 output, u32 token) const { write_id(tokens, wide_tokens, output, token); }
};

}  // namespace srt
