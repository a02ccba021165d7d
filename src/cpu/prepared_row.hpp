// A row that has been cut once, ready for any number of draws.
#pragma once

#include <optional>

#include "cpu/staged_row.hpp"

namespace srt::cpu {

class PreparedRow {
 public:
  PreparedRow(Workspace& workspace, const Spec& spec, const RowValues& row, const Request& request);

  /// It is greedy if the inputs are invalid.
  PreparedRow(Workspace& workspace, const Spec& spec, const DistributionParams& params,
              const RowInputs& inputs);

  PreparedRow(const PreparedRow&) = delete;
  PreparedRow& operator=(const PreparedRow&) = delete;

  [[nodiscard]] const RowValues& row() const { return row_; }

  /// The row that `weighting` is for. The tokens that the chain dropped from its head are masked.
  [[nodiscard]] const RowValues& rest() const { return staged_ ? staged_->rest() : row_; }

  /// As it was asked for, or 1 in place of 0.
  [[nodiscard]] float temperature() const { return request_.temperature; }

  [[nodiscard]] bool empty() const { return row_.max() == -infinity(); }
  [[nodiscard]] bool greedy() const { return request_.greedy; }
  [[nodiscard]] u32 status() const;
  [[nodiscard]] Weighting weighting() const;

  /// Nothing unless the request needed the mass of the whole row.
  [[nodiscard]] const std::optional<Tiles>& tiles() const { return tiles_; }

  u32 draw(const RandomSource& random, u32 version);

  /// As version 1 does.
  u32 draw(Bits128 random);

 private:
  void cut(Workspace& workspace, const Spec& spec);

  RowValues row_;
  Stages stages_{};
  Request request_;
  Kept kept_ = Kept::nothing();
  std::optional<Tiles> tiles_;
  std::optional<Ranking> ranking_;
  Filters filters_{};
  std::optional<Cut> cut_;
  std::optional<StagedRow> staged_;
};

}  // namespace srt::cpu
