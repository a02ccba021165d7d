// `sample` on host memory. It gives the deterministic kernel's tokens, bit for bit.
#pragma once

#include <optional>
#include <vector>

#include "cpu/ranking.hpp"
#include "cpu/tiles.hpp"
#include "spec/spec.hpp"

namespace srt::cpu {

/// A row that has been cut once, ready for any number of draws.
class PreparedRow {
 public:
  PreparedRow(const Spec& spec, const SampleParams& params, u32 row);
  PreparedRow(const PreparedRow&) = delete;
  PreparedRow& operator=(const PreparedRow&) = delete;

  [[nodiscard]] u32 status() const { return status_; }
  u32 draw(Bits128 random);

 private:
  std::vector<float> values_;
  Request request_;
  u32 status_ = 0;
  u32 first_token_ = 0;
  std::optional<Tiles> tiles_;
  std::optional<Ranking> ranking_;
  Filters filters_{};
  std::optional<Cut> cut_;
};

void sample(const Spec& spec, const SampleParams& params);

}  // namespace srt::cpu
