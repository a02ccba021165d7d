// A target model and a draft model with a vocabulary of three.
#pragma once

#include <cmath>

#include "tests/support/speculation.hpp"

namespace srt::test {

using Three = std::array<float, 3>;

/// Two Markov chains. Row 3 is for the first token.
inline constexpr std::array<Three, 4> kTarget{
    {{.6F, .3F, .1F}, {.2F, .2F, .6F}, {.05F, .9F, .05F}, {.1F, .5F, .4F}}};
inline constexpr std::array<Three, 4> kDraft{
    {{.3F, .3F, .4F}, {.1F, .6F, .3F}, {.3F, .5F, .2F}, {.5F, .4F, .1F}}};

inline std::vector<float> rows_after(const std::array<Three, 4>& model, const Ids& previous) {
  std::vector<float> rows;
  for (const int token : previous)
    rows.insert(rows.end(), model[static_cast<std::size_t>(token)].begin(),
                model[static_cast<std::size_t>(token)].end());
  return rows;
}

/// Within five deviations.
inline bool fits(double count, std::size_t trials, double p) {
  const auto n = static_cast<double>(trials);
  return std::abs(count - n * p) <= 5 * std::sqrt(n * p * (1 - p));
}

}  // namespace srt::test
