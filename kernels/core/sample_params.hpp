// The arguments of `sample` and `filter`, as the kernels and the CPU back end receive them.
#pragma once

#include "core/philox.hpp"
#include "core/preparation.hpp"

namespace srt {

constexpr u32 kMostTopLogprobs = 32;

struct StageParams {
  RealParameter temperature;
  IntegerParameter top_k;
  RealParameter top_p;
  RealParameter min_p;
  bool exact_top_k;  ///< Top-k splits equal values even if the spec keeps all ties.
};

/// The row of logits, or the slot, that a row of the batch reads. An invalid index gives the first.
struct SourceRow {
  u32 index;
  bool invalid;

  /// `indices` pick among `count`. Without any, each row has its own.
  static SourceRow of(const IntegerParameter& indices, u32 count, u32 row) {
    if (indices.array == nullptr) return {row, false};
    const auto index = static_cast<u64>(indices.at(row));
    return {index < count ? static_cast<u32>(index) : 0, index >= count};
  }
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
  IntegerParameter slot_index;
  u32 slots;  ///< How many rows the arrays have that are by slot. Without slots, the batch.
  PreparationParams preparation;

  [[nodiscard]] SourceRow source(u32 row) const {
    return SourceRow::of(row_index, logits_rows, row);
  }
  [[nodiscard]] SourceRow slot(u32 row) const { return SourceRow::of(slot_index, slots, row); }

  /// `step` picks the mask. It differs from `row` where a request has several steps.
  [[nodiscard]] Preparation preparation_at(u32 row, u32 step) const {
    const SourceRow own = slot(row);
    const Preparation found = preparation_of(preparation, own.index, step);
    return own.invalid ? found.with_only_mask() : found;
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
  u64 token_stride;  ///< From row to row, in elements.
  u32 draws;
  u32 draw_version;  ///< 1 or 2; see core/draw.hpp.
  bool wide_tokens;
  bool one_seed;  ///< It is one for the batch, and is mixed with each row's number.
  IntegerParameter seed;
  IntegerParameter position;
  LogprobOutputs logprobs;

  [[nodiscard]] u32 id_bytes() const { return wide_tokens ? 8 : 4; }

  /// At `ahead` positions past the row's own.
  [[nodiscard]] RandomSource random(u32 row, u32 ahead, Stream stream = Stream::draw) const {
    IntegerParameter own_seed = seed;
    IntegerParameter own_position = position;
    if (slot_index.array != nullptr) own_seed = seed.of(seed.at(slot(row).index));
    read_row(row, own_seed, own_position);
    const auto given = static_cast<u64>(own_seed.scalar);
    return {one_seed ? mix_seed(given, row) : given, static_cast<u64>(own_position.scalar) + ahead,
            stream};
  }

  void write_token(u32 row, u32 draw, u32 token) const {
    write_id(tokens, wide_tokens, row * token_stride + draw, token);
  }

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
