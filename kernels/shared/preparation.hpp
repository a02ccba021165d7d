// What is done to a row before the chain: a grammar mask, then bias, then penalties.
#pragma once

#include "shared/parameter.hpp"

namespace srt {

/// So that a token's count, with the drafts that follow the output, fits 18 bits.
constexpr u32 kMostOutputTokens = 262000;

struct PreparationParams {
  Table mask;
  u32 mask_rows;
  IntegerParameter mask_index;
  Table bias_ids;
  Table bias_values;
  Table prompt;
  Table output;
  RealParameter repetition;
  RealParameter frequency;
  RealParameter presence;
};

// Each of these is false for NaN.
inline bool valid_repetition(float penalty) { return penalty > 0 && penalty <= kLargestFloat; }
inline bool is_finite(float x) { return x >= -kLargestFloat && x <= kLargestFloat; }

struct Penalties {
  float repetition;
  float frequency;
  float presence;

  static Penalties none() { return {1, 0, 0}; }

  [[nodiscard]] bool read_prompt() const { return repetition != 1; }
  [[nodiscard]] bool read_output() const {
    return read_prompt() || frequency != 0 || presence != 0;
  }

  /// For a token of the prompt or the output, which has it `count` times.
  [[nodiscard]] float apply(float x, u32 count) const {
    x = x > 0 ? x / repetition : x * repetition;
    return count == 0 ? x : x - frequency * static_cast<float>(count) - presence;
  }
};

/// The lists of a row's ids. Accepted drafts count as output.
enum class ListKind : u32 { bias, prompt, output, drafts };
constexpr u32 kListKinds = 4;

/// One row's share of the parameters. An invalid mask index or penalty is left off.
struct Preparation {
  const u32* mask;  ///< May be null.
  IdList lists[kListKinds];
  const void* bias_values;
  bool wide_bias;
  bool invalid;
  Penalties penalties;

  static Preparation none() { return {nullptr, {}, nullptr, false, false, Penalties::none()}; }

  [[nodiscard]] const IdList& list(ListKind kind) const { return lists[static_cast<u32>(kind)]; }
  void set_drafts(IdList drafts) { lists[static_cast<u32>(ListKind::drafts)] = drafts; }

  [[nodiscard]] bool allows(u32 token) const {
    return mask == nullptr || (mask[token / 32] >> token % 32 & 1) != 0;
  }

  [[nodiscard]] float bias(u32 entry) const {
    return wide_bias ? static_cast<float>(static_cast<const double*>(bias_values)[entry])
                     : static_cast<const float*>(bias_values)[entry];
  }
};

/// `step` picks the mask. It differs from `row` where a request has several steps.
inline Preparation preparation_of(const PreparationParams& params, u32 row, u32 step) {
  const auto raw_index = params.mask_index.fetch(step);
  const auto raw_repetition = params.repetition.fetch(row);
  const auto raw_frequency = params.frequency.fetch(row);
  const auto raw_presence = params.presence.fetch(row);
  const i64 index = params.mask_index.array == nullptr ? step : params.mask_index.decode(raw_index);
  const Penalties penalties{params.repetition.decode(raw_repetition),
                            params.frequency.decode(raw_frequency),
                            params.presence.decode(raw_presence)};

  const bool masked = params.mask.data != nullptr && index != IdList::kPadding;
  const bool valid_mask = static_cast<u64>(index) < params.mask_rows;
  const bool valid_penalties = valid_repetition(penalties.repetition) &&
                               is_finite(penalties.frequency) && is_finite(penalties.presence);
  return {masked && valid_mask ? static_cast<const u32*>(params.mask.row(static_cast<u32>(index)))
                               : nullptr,
          {params.bias_ids.ids(row), params.prompt.ids(row), params.output.ids(row), {}},
          params.bias_values.row(row),
          params.bias_values.wide,
          (masked && !valid_mask) || !valid_penalties,
          valid_penalties ? penalties : Penalties::none()};
}

/// A probability as the order sees it: zero is masked, and a negative one is NaN.
inline float value_of_probability(float p) {
  return p > 0 ? p : p == 0 ? -infinity() : float_of(kInfinityBits | 1U << 22);
}

}  // namespace srt
