// Chains as text, and their canonical form.
#pragma once

#include <algorithm>
#include <compare>
#include <string>
#include <string_view>

#include "core/chain.hpp"

namespace srt {

/// The preset "hf".
constexpr Chain kDefaultChain{4, {Stage::temperature, Stage::top_k, Stage::top_p, Stage::min_p}};

std::string_view name_of(Stage stage);

/// From a preset's name, or from stage names separated by commas. Of the orders that mean the same
/// it gives one: a preset, if there is one among them.
Chain parse_chain(std::string_view text);

/// The preset's name if it is one, else the stages.
std::string name_of(const Chain& chain);

inline bool operator==(const Chain& one, const Chain& other) {
  return std::ranges::equal(one, other);
}

inline std::strong_ordering operator<=>(const Chain& one, const Chain& other) {
  return std::lexicographical_compare_three_way(one.begin(), one.end(), other.begin(), other.end());
}

}  // namespace srt
