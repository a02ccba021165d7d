// The first tokens of a row's order, found without ranking the others.
#pragma once

#include "cpu/values.hpp"

namespace srt::cpu {

/// A list of keys that is a prefix of the order, though not sorted.
class Head {
 public:
  /// It starts empty. `row` outlives this.
  Head(Workspace& workspace, const RowValues& row);

  /// Lists, by index, at least the first `count` of the tokens from `floor` up, or all of those if
  /// they are fewer. With `all_ties` it never lists only some of the tokens that have one value.
  void gather(u32 count, float floor, bool all_ties = false);

  [[nodiscard]] std::span<Key> keys() const { return memory_.first(size_); }

  /// No token that is left out is larger than this.
  [[nodiscard]] float threshold() const { return threshold_; }

  [[nodiscard]] bool has_all_from(float value) const { return ordinal_of(value) >= complete_from_; }

  /// Passes::arrange, for some of the keys.
  void arrange(std::span<Key> some, Span places) const {
    passes_.arrange(some, places, spare_.data());
  }

  /// Gathers and sorts the first `count` keys, as far as `last`.
  std::span<const Key> first(u32 count, Key last);

 private:
  [[nodiscard]] float threshold_for(u32 count, float floor) const;

  const Passes& passes_;
  const RowValues& row_;
  std::span<Key> memory_;
  std::span<Key> spare_;
  u32 size_ = 0;
  float threshold_;
  u32 complete_from_ = ~0U;  ///< An ordinal.
};

/// The number of tokens in the prefix that ends at `last`.
u32 count_up_to(const Passes& passes, const RowValues& row, Boundary last);

}  // namespace srt::cpu
