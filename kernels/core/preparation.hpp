// What is done to a row before the chain: a grammar mask, then bias, then penalties.
#pragma once

#include "core/parameter.hpp"

namespace srt {

/// So that a token's count, with the drafts that follow the output, fits 21 bits.
constexpr u32 kMostOutputTokens = 2000000;

struct PreparationParams {
  Table mask;
  u32 mask_rows;
  IntegerParameter mask_index;
  Table bias_ids;
  Table bias_values;
  Table prompt;
  Table output;
  Table history;  ///< The prompt and then the output, in place of those two.
  Table prompt_mask;
  Table output_counts;
  IntegerParameter bias_length;  ///< These four are arrays, or absent.
  IntegerParameter prompt_length;
  IntegerParameter output_length;
  IntegerParameter history_length;
  RealParameter repetition;
  RealParameter frequency;
  RealParameter presence;
};

struct Penalties {
  float repetition;
  float frequency;
  float presence;

  static Penalties none() { return {1, 0, 0}; }

  [[nodiscard]] bool read_prompt() const { return repetition != 1; }
  [[nodiscard]] bool read_counts() const { return frequency != 0 || presence != 0; }
  [[nodiscard]] bool read_output() const { return read_prompt() || read_counts(); }

  /// For a token of the prompt or the output.
  [[nodiscard]] float repeated(float x) const { return x > 0 ? x / repetition : x * repetition; }

  /// What follows that, for a token that the output has `count` times.
  [[nodiscard]] float counted(float x, u32 count) const {
    return count == 0 ? x : x - frequency * static_cast<float>(count) - presence;
  }
};

/// A row's lists. Accepted drafts count as output. `counts` is the output in another form: it holds
/// no ids, but how often each token occurs.
enum class ListKind : u32 { bias, prompt, output, drafts, counts };
constexpr u32 kListKinds = 5;

/// The parameters of one row. An invalid mask index, length or penalty is left off.
struct Preparation {
  const u32* mask;   ///< May be null.
  u32 mask_words;    ///< 0 with no mask.
  u32 prompt_words;  ///< 0 if `prompt_mask` is not read.
  const u32* prompt_mask;
  IdList lists[kListKinds];
  const void* bias_values;
  bool wide_bias;
  bool invalid;
  Penalties penalties;
  u32 output_size;  ///< Even if no penalty reads the output.

  static Preparation none() {
    return {nullptr, 0, 0, nullptr, {}, nullptr, false, false, Penalties::none(), 0};
  }

  /// For a row whose slot is invalid.
  [[nodiscard]] Preparation with_only_mask() const {
    return {mask, mask_words, 0, nullptr, {}, nullptr, false, true, Penalties::none(), 0};
  }

  [[nodiscard]] const IdList& list(ListKind kind) const { return lists[static_cast<u32>(kind)]; }
  void set_drafts(IdList drafts) { lists[static_cast<u32>(ListKind::drafts)] = drafts; }

  [[nodiscard]] IdList whole_output() const {
    return {list(ListKind::output).ids, output_size, list(ListKind::output).wide};
  }

  /// A mask that is narrower than the vocabulary bans the tokens past it, which are padding.
  [[nodiscard]] u32 past_mask() const { return mask_words == 0 ? ~0U : 0; }

  [[nodiscard]] float bias(u32 place) const {
    return wide_bias ? static_cast<float>(static_cast<const double*>(bias_values)[place])
                     : static_cast<const float*>(bias_values)[place];
  }
};

/// `step` picks the mask, and `row` all the rest. With `whole`, it has the lists that no penalty
/// reads too.
inline Preparation preparation_of(const PreparationParams& params, u32 row, u32 step,
                                  bool whole = false) {
  const auto raw_index = params.mask_index.fetch(step);
  const bool joined = params.history.width != 0;
  PreparationParams own = params;
  if (joined) own.output_length = params.history_length;
  read_row(row, own.repetition, own.frequency, own.presence, own.bias_length, own.prompt_length,
           own.output_length);
  const i64 index = params.mask_index.array == nullptr ? step : params.mask_index.decode(raw_index);
  const Penalties penalties{own.repetition.scalar, own.frequency.scalar, own.presence.scalar};

  const bool masked = params.mask.data != nullptr && index != IdList::kPadding;
  const bool valid_mask = static_cast<u64>(index) < params.mask_rows;
  const bool valid_penalties = kPositive.contains(penalties.repetition) &&
                               is_finite(penalties.frequency) && is_finite(penalties.presence);
  const Penalties used = valid_penalties ? penalties : Penalties::none();

  // A list with no lengths is read even if it changes nothing, so that its bad ids are flagged.
  bool valid_lengths = true;
  const auto list = [&](const Table& table, const IntegerParameter& length, bool matters) {
    IdList ids = table.ids(row);
    if (length.array == nullptr) return ids;
    const bool valid = static_cast<u64>(length.scalar) <= table.width;
    valid_lengths = valid_lengths && valid;
    ids.size = valid && matters ? static_cast<u32>(length.scalar) : 0;
    return ids;
  };
  const IdList bias = list(params.bias_ids, own.bias_length, true);
  const IdList prompt =
      list(joined ? params.history : params.prompt, own.prompt_length, whole || used.read_prompt());
  IdList output = list(joined ? params.history : params.output, own.output_length, true);
  if (joined) {
    const auto start = static_cast<u64>(own.prompt_length.scalar);
    const u64 end =
        own.output_length.array == nullptr ? params.history.width : own.output_length.scalar;
    valid_lengths = valid_lengths && start <= end;
    output = output.from(static_cast<u32>(lesser<u64>(start, output.size)));
  }
  const u32 output_size = output.size;
  if (own.output_length.array != nullptr && !whole && !used.read_output()) output.size = 0;
  return {masked && valid_mask ? static_cast<const u32*>(params.mask.row(static_cast<u32>(index)))
                               : nullptr,
          masked && valid_mask ? params.mask.width : 0,
          used.read_prompt() ? params.prompt_mask.width : 0,
          static_cast<const u32*>(params.prompt_mask.row(row)),
          {bias, prompt, output, {}, used.read_output() ? params.output_counts.ids(row) : IdList{}},
          params.bias_values.row(row),
          params.bias_values.wide,
          (masked && !valid_mask) || !valid_penalties || !valid_lengths,
          used,
          output_size};
}

/// A probability as the order sees it: zero is masked, and a negative one is NaN.
inline float value_of_probability(float p) {
  return p > 0 ? p : p == 0 ? -infinity() : float_of(kInfinityBits | 1U << 22);
}

}  // namespace srt
