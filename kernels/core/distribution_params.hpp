// The arguments that define each row's distribution, as the kernels and the CPU receive them.
#pragma once

#include "core/bans.hpp"
#include "core/history.hpp"
#include "core/philox.hpp"
#include "core/stage_table.hpp"

namespace srt {

struct StageParams {
  RealParameter temperature;
  IntegerParameter top_k;
  RealParameter top_p;
  RealParameter min_p;
  bool exact_top_k;  ///< Top-k splits equal values even if the spec keeps all ties.
};

/// Those of the extra stages, which never cut a draft's logits.
struct ExtraStageParams : ExtraValues<RealParameter> {
  IntegerParameter min_keep;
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

/// Where a row of logits finds its parameters. A request with drafts has a step for each node.
struct Step {
  u32 row;       ///< Of the batch.
  u32 mask;      ///< Its mask, or its element of the masks' indices.
  u32 position;  ///< Its element of the positions.
  u32 ahead;     ///< How far it lies past that position.

  static Step of(u32 row, u32 ahead = 0) { return {row, row, row, ahead}; }
};

/// All that the host needs to find a row's values.
struct RowInputs {
  u64 offset;  ///< Of its logits, in elements.
  Step step;
  SourceRow slot;
  Preparation preparation;
  Bans bans;
  History history;
  bool invalid;  ///< A parameter is, other than the chain's.
};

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
  IntegerParameter position;
  IntegerParameter seed;
  bool one_seed;  ///< It is one for the batch, and is mixed with each row's number.
  PreparationParams preparation;
  BanParams bans;
  ExtraStageParams extra;
  HistoryParams history;

  [[nodiscard]] SourceRow source(u32 row) const {
    return SourceRow::of(row_index, logits_rows, row);
  }
  [[nodiscard]] SourceRow slot(u32 row) const { return SourceRow::of(slot_index, slots, row); }

  [[nodiscard]] RandomSource random(Step step, Stream stream = Stream::draw) const {
    IntegerParameter own_seed = seed;
    IntegerParameter own_position = position;
    if (slot_index.array != nullptr || step.position != step.row)
      own_seed = seed.of(seed.at(slot(step.row).index));
    read_row(step.position, own_seed, own_position);
    const auto given = static_cast<u64>(own_seed.scalar);
    return {one_seed ? mix_seed(given, step.row) : given,
            static_cast<u64>(own_position.scalar) + step.ahead, stream};
  }

  /// Whether XTC's coin says that it acts. That depends on the position alone, not on any draft.
  [[nodiscard]] bool xtc_acts(Step step, float probability) const {
    return probability > 0 && coin_of(random(step, Stream::xtc).bits()) < probability;
  }

  [[nodiscard]] Preparation preparation_at(Step step) const {
    const SourceRow own = slot(step.row);
    const Preparation found = preparation_of(preparation, own.index, step.mask);
    return own.invalid ? found.with_only_mask() : found;
  }

  [[nodiscard]] Bans bans_at(Step step) const {
    const auto raw = position.fetch(step.position);
    const SourceRow own = slot(step.row);
    const Bans found =
        bans_of(bans, own.index, static_cast<u64>(position.decode(raw)) + step.ahead);
    return own.invalid ? Bans{} : found;
  }

  [[nodiscard]] History history_at(Step step) const {
    const SourceRow own = slot(step.row);
    const History found = history_of(history, preparation, own.index);
    return own.invalid ? History{} : found;
  }

  [[nodiscard]] RowInputs inputs_at(Step step, u64 offset) const {
    const Preparation prepared = preparation_at(step);
    const Bans banned = bans_at(step);
    const History text = history_at(step);
    return {offset,
            step,
            slot(step.row),
            prepared,
            banned,
            text,
            prepared.invalid || banned.invalid || text.invalid || source(step.row).invalid};
  }

  /// For a row of a batch.
  [[nodiscard]] RowInputs inputs_at(u32 row) const {
    return inputs_at(Step::of(row), source(row).index * row_stride);
  }

  void report(u32 row, u32 bits) const {
    report_status(status, marks, row, bits);
    if (valid != nullptr) valid[row] = bits == 0 ? 1 : 0;
  }
};

}  // namespace srt
