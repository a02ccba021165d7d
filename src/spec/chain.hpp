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

/// From a preset's name, or from stage names separated by commas.
Chain chain_as_given(std::string_view text);

/// Of the orders that mean the same it gives one: a preset's, if that is among them.
Chain canonical(Chain chain);

inline Chain parse_chain(std::string_view text) { return canonical(chain_as_given(text)); }

/// Puts an extra stage where the preset has it. It refuses any other chain that lacks the stage.
Chain with_stage(const Chain& chain, Stage stage);

/// The name of the preset whose order it is, or else the stages. That name does not say which of
/// the extra stages it has.
std::string name_of(const Chain& chain);

inline bool operator==(const Chain& one, const Chain& other) {
  return std::ranges::equal(one, other);
}

inline std::strong_ordering operator<=>(const Chain& one, const Chain& other) {
  return std::lexicographical_compare_three_way(one.begin(), one.end(), other.begin(), other.end());
}

}  // namespace srt
