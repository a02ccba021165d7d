// Answers questions about prefixes of a row's order, without sorting the row.
#pragma once

#include "core/cut.hpp"
#include "cpu/head.hpp"

namespace srt::cpu {

/// A quickselect that remembers its partitions: the first question costs one selection, and each
/// later one less, so many draws from one row share the work. It ranks only a head of the row, and
/// gathers a longer one when a prefix would run past it.
class Ranking {
 public:
  /// `row` outlives this, and is not empty.
  Ranking(Workspace& workspace, const RowValues& row);

  Prefix prefix(Limit limit, const Measure& measure);

  Prefix prefix(Limit limit, InverseTemperature inv_temp) {
    return prefix(limit, {Quantity::weight, inv_temp, weigher_.max});
  }

 private:
  /// A span of the head that holds exactly those ranks. Its halves are nodes 2i + 1 and 2i + 2.
  struct Node {
    bool arranged = false;  ///< Into its halves, or for a leaf, in order.
    Key first_of_second_half = 0;
    u64 first_half_mass = kAnyMass;  ///< By measure_; kAnyMass until it is needed.
  };

  static constexpr std::size_t kLeafSize = 32;

  static std::size_t nodes_for(std::size_t keys);

  /// Whether weigher_ gives the same as measure_, so that the passes can do the work.
  [[nodiscard]] bool weighs() const {
    return measure_.quantity == Quantity::weight && measure_.anchor == weigher_.max;
  }

  [[nodiscard]] u64 mass_of(float value) const;
  [[nodiscard]] u64 mass_of(std::span<const Key> keys) const;

  /// Makes the head long enough that the prefix ends within it.
  void cover(Limit limit);

  /// Adds the keys of a leaf to `taken`, until the limit is met.
  [[nodiscard]] Prefix walk(std::span<const Key> leaf, Prefix taken, Limit limit) const;

  const Passes& passes_;
  Weigher weigher_;
  Measure measure_{};
  Head head_;
  u64 head_mass_ = kAnyMass;  ///< As a node's.
  std::span<Node> node_memory_;
  std::span<Node> nodes_;
};

}  // namespace srt::cpu
