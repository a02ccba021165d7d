// Answers questions about prefixes of a row's order, without sorting the row.
#pragma once

#include <span>
#include <vector>

#include "core/cut.hpp"

namespace srt::cpu {

struct Input {
  bool probs;

  static Input of(Values values) { return {values == Values::probs}; }
};

using Weigher = BasicWeigher<PortableExp2, Input>;

/// A quickselect that remembers its partitions: the first question costs one selection, and each
/// later one less, so many draws from one row share the work.
class Ranking {
 public:
  /// Ranks the tokens that a prefix within `widest` can hold, and those tied with its last.
  Ranking(std::span<const float> values, Input input, float max, Limit widest);

  Prefix prefix(Limit limit, InverseTemperature inv_temp);

 private:
  /// A span of keys_ that holds exactly those ranks. Its halves are nodes 2i + 1 and 2i + 2.
  struct Node {
    bool partitioned = false;
    Key first_of_second_half = 0;
    u64 first_half_mass = kAnyMass;  ///< At inv_temp_; kAnyMass until it is needed.
  };

  static constexpr std::size_t kLeafSize = 16;

  Input input_;
  float max_;
  InverseTemperature inv_temp_{};
  std::vector<Key> keys_;
  std::vector<Node> nodes_;
};

}  // namespace srt::cpu
