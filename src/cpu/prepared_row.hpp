// A row that has been cut once, ready for any number of draws.
#pragma once

#include <optional>

#include "core/distribution.hpp"
#include "core/philox.hpp"
#include "cpu/ranking.hpp"
#include "cpu/tiles.hpp"
#include "cpu/values.hpp"
#include "spec/spec.hpp"

namespace srt::cpu {

class PreparedRow {
 public:
  PreparedRow(const Spec& spec, RowValues row, const Request& request);

  /// It is greedy if the inputs are invalid.
  PreparedRow(const Spec& spec, const DistributionParams& params, const RowInputs& inputs);

  PreparedRow(const PreparedRow&) = delete;
  PreparedRow& operator=(const PreparedRow&) = delete;

  [[nodiscard]] const RowValues& row() const { return row_; }
  [[nodiscard]] const std::vector<float>& values() const { return row_.values; }
  [[nodiscard]] bool empty() const { return row_.max == -infinity(); }
  [[nodiscard]] bool greedy() const { return request_.greedy; }
  [[nodiscard]] u32 status() const;
  [[nodiscard]] Distribution<Weigher> distribution() const;

  u32 draw(const RandomSource& random, u32 version);

  /// As version 1 does.
  u32 draw(Bits128 random);

 private:
  RowValues row_;
  Request request_;
  Kept kept_ = Kept::nothing();
  std::optional<Tiles> tiles_;
  std::optional<Ranking> ranking_;
  Filters filters_{};
  std::optional<Cut> cut_;
};

/// The distribution of a row as it is: with nothing cut.
Distribution<Weigher> whole_distribution(const RowValues& row, float temperature = 1);

}  // namespace srt::cpu
