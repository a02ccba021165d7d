// The arguments of `sample` and `filter`, as the kernels and the CPU back end receive them.
#pragma once

#include "shared/philox.hpp"
#include "shared/preparation.hpp"

namespace srt {

constexpr u32 kMostTopLogprobs = 32;

struct StageParams {
  RealParameter temperature;
  IntegerParameter top_k;
  RealParameter top_p;
  RealParameter min_p;
};

/// The row of logits that a row of the batch reads. An invalid index reads the first.
struct SourceRow {
  u32 index;
  bool invalid;
};

/// What defines each row's distribution.
struct DistributionParams : StageParams {
  const void* logits;
  u64 row_stride;  ///< In elements.
  u32* status;     ///< May be null.
  u8* valid;       ///< May be null.
  u32* marks;      ///< See report_status.
  u32 batch;
  u32 logits_rows;
  IntegerParameter row_index;
  PreparationParams preparation;

  [[nodiscard]] SourceRow source(u32 row) const {
    if (row_index.array == nullptr) return {row, false};
    const auto index = static_cast<u64>(row_index.at(row));
    return {index < logits_rows ? static_cast<u32>(index) : 0, index >= logits_rows};
  }

  void report(u32 row, u32 bits) const {
    report_status(status, marks, row, bits);
    if (valid != nullptr) valid[row] = bits == 0 ? 1 : 0;
  }
};

/// Each pointer may be null. Ranks and ids are as wide as the tokens.
struct LogprobOutputs {
  float* logprob;
  void* rank;
  void* top_ids;
  float* top_logprobs;
  u32 top_count;

  [[nodiscard]] bool wanted() const {
    return logprob != nullptr || rank != nullptr || top_count != 0;
  }
};

struct SampleParams : DistributionParams {
  void* tokens;
  u32 draws;
  bool wide_tokens;
  IntegerParameter seed;
  IntegerParameter position;
  LogprobOutputs logprobs;

  /// At `ahead` positions past the row's own.
  [[nodiscard]] Bits128 random(u32 row, u32 ahead, Stream stream = Stream::draw) const {
    const auto raw_seed = seed.fetch(row);
    const auto raw_position = position.fetch(row);
    const auto given = static_cast<u64>(seed.decode(raw_seed));
    return random_bits(seed.per_row ? given : mix_seed(given, row),
                       static_cast<u64>(position.decode(raw_position)) + ahead, stream);
  }

  void write_token(u32 output, u32 token) const { write_id(tokens, wide_tokens, output, token); }

  void write_chosen(u32 output, float logprob, i64 rank) const {
    if (logprobs.logprob != nullptr) logprobs.logprob[output] = logprob;
    if (logprobs.rank != nullptr) write_id(logprobs.rank, wide_tokens, output, rank);
  }

  void write_top(u32 output, u32 place, i64 id, float logprob) const {
    const u64 at = u64{output} * logprobs.top_count + place;
    write_id(logprobs.top_ids, wide_tokens, at, id);
    logprobs.top_logprobs[at] = logprob;
  }
};

struct FilterParams : DistributionParams {
  void* out;
  u64 out_stride;  ///< In elements.
  bool f32_out;    ///< Otherwise it has the dtype of the logits.
};

}  // namespace srt
