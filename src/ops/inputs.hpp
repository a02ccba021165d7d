// The tables of per-row inputs: parameters, which are a scalar or an array, and lists.
//
// A row ties fields of the C header to a member of the kernel's arguments. Defaults, conversion,
// checks, staging, the audit's replay, the CLI's flags, Python's keywords and the torch schema all
// walk these tables.
#pragma once

#include "common/tables.hpp"
#include "core/request.hpp"
#include "core/verify_params.hpp"
#include "spec/extra_stages.hpp"
#include "spec/spec.hpp"

namespace srt::ops {

struct ParameterRules {
  Range range = kFinite;
  bool counts_tokens = false;       ///< It is also off below 0, and from the vocab up.
  bool off_below = false;           ///< It is also off below its default.
  std::optional<Stage> stage = {};  ///< It must be off unless the chain has this.
  Feature feature = {};             ///< It must be off unless the spec has this.

  /// In Python, where the spec is implied, it must be off without one of these keywords.
  std::array<const char*, 5> needs = {};

  bool by_row = false;  ///< It stays by row when the call has slots.

  const char* help = nullptr;  ///< For the CLI's flag.
};

template <class Args, class Scalar, class Params, class Held>
struct ParameterInput {
  const char* name;  ///< Of the scalar in C, and of either form in Python.
  Scalar Args::* scalar;
  const char* array_name;
  sampling_rt_array Args::* array;
  Held Params::* member;
  Scalar off;  ///< The default.
  ParameterRules rules;
};

template <class Args, class Scalar, class Params, class Held>
constexpr ParameterInput<Args, Scalar, Params, Held> parameter(
    const char* name, Scalar Args::* scalar, const char* array_name,
    sampling_rt_array Args::* array, Held Params::* member, std::type_identity_t<Scalar> off,
    ParameterRules rules = {}) {
  return {name, scalar, array_name, array, member, off, rules};
}

enum class Elements { integers, words, reals };

struct ListRules {
  Elements elements = Elements::integers;
  u32 most_width = ~0U;
  Feature feature = {};           ///< It must be absent unless the spec has this.
  const char* keyword = nullptr;  ///< In Python, if that is not its name.

  /// In Python it must have two axes if the logits do, since one could be taken for a column.
  bool needs_two_axes = false;
};

/// An optional array that says how long each row's list is.
template <class Args, class Params>
struct Lengths {
  const char* name = nullptr;  ///< Null if the list has none.
  const char* keyword = nullptr;
  sampling_rt_array Args::* array = nullptr;
  IntegerParameter Params::* member = nullptr;
  const char* also_for = nullptr;  ///< The keyword of another list that it may go with.
};

template <class Args, class Params>
struct ListInput {
  const char* name;
  sampling_rt_lists Args::* lists;
  Table Params::* member;
  ListRules rules;
  Lengths<Args, Params> lengths;

  [[nodiscard]] constexpr const char* keyword() const {
    return rules.keyword != nullptr ? rules.keyword : name;
  }
};

template <class Args, class Params>
constexpr ListInput<Args, Params> list(const char* name, sampling_rt_lists Args::* lists,
                                       Table Params::* member, ListRules rules = {},
                                       Lengths<Args, Params> lengths = {}) {
  return {name, lists, member, rules, lengths};
}

template <class Input>
concept IsList = requires(Input input) { input.lists; };

using SampleArgs = sampling_rt_sample_args;
using VerifyArgs = sampling_rt_verify_args;

inline constexpr std::tuple kStageInputs{
    parameter("temperature", &SampleArgs::temperature, "temperatures", &SampleArgs::temperatures,
              &StageParams::temperature, 1,
              {.range = kTemperatures, .stage = Stage::temperature, .help = "0 is greedy"}),
    parameter("top_k", &SampleArgs::top_k, "top_ks", &SampleArgs::top_ks, &StageParams::top_k, 0,
              {.counts_tokens = true, .stage = Stage::top_k, .help = "Off at 0"}),
    parameter("top_p", &SampleArgs::top_p, "top_ps", &SampleArgs::top_ps, &StageParams::top_p, 1,
              {.range = kTopPs, .stage = Stage::top_p, .help = "Off at 1"}),
    parameter("min_p", &SampleArgs::min_p, "min_ps", &SampleArgs::min_ps, &StageParams::min_p, 0,
              {.range = kFractions, .stage = Stage::min_p, .help = "Off at 0"}),
};

constexpr auto extra_input(const ExtraParameter& row) {
  const ExtraRule rule = row.rule();
  ParameterRules rules{.range = rule.range,
                       .off_below = rule.range.low < 0,
                       .feature = rule.stage,
                       .help = row.help};
  for (const ExtraParameter& other : kExtraParameters) {
    if (!rule.switches && other.rule().switches && other.rule().stage == rule.stage)
      rules.needs = {other.name};
  }
  return parameter(row.name, row.scalar, row.array_name, row.array, row.member, rule.off, rules);
}

inline constexpr auto kMinKeepInput =
    parameter("min_keep", &SampleArgs::min_keep, "min_keeps", &SampleArgs::min_keeps,
              &ExtraStageParams::min_keep, 1,
              {.off_below = true,
               .feature = &Spec::min_keep,
               .help = "The fewest tokens that a filter keeps"});

inline constexpr auto kExtraStageInputs =
    std::tuple_cat(rows_from(kExtraParameters, extra_input), std::tuple{kMinKeepInput});

/// Calls visit(input) for each parameter that turns a stage on.
template <class Visit>
void for_each_stage_switch(Visit visit) {
  for_each_row(std::tuple_cat(kStageInputs, kExtraStageInputs), [&](const auto& input) {
    if (input.rules.needs[0] == nullptr && input.rules.feature != &Spec::min_keep) visit(input);
  });
}

inline constexpr std::tuple kPreparationInputs{
    list("bias_ids", &SampleArgs::bias_ids, &PreparationParams::bias_ids,
         {.feature = &Spec::logit_bias, .keyword = "logit_bias_ids"},
         {"bias_lengths", "logit_bias_lengths", &SampleArgs::bias_lengths,
          &PreparationParams::bias_length}),
    list("bias_values", &SampleArgs::bias_values, &PreparationParams::bias_values,
         {.elements = Elements::reals,
          .feature = &Spec::logit_bias,
          .keyword = "logit_bias_values"}),
    list("prompt_tokens", &SampleArgs::prompt_tokens, &PreparationParams::prompt,
         {.feature = &Spec::penalties, .needs_two_axes = true},
         {"prompt_lengths", "prompt_lengths", &SampleArgs::prompt_lengths,
          &PreparationParams::prompt_length, "history_tokens"}),
    list("output_tokens", &SampleArgs::output_tokens, &PreparationParams::output,
         {.most_width = kMostOutputTokens, .feature = &Spec::penalties, .needs_two_axes = true},
         {"output_lengths", "output_lengths", &SampleArgs::output_lengths,
          &PreparationParams::output_length}),
    list("history_tokens", &SampleArgs::history_tokens, &PreparationParams::history,
         {.most_width = kMostOutputTokens, .feature = &Spec::penalties, .needs_two_axes = true},
         {"history_lengths", "history_lengths", &SampleArgs::history_lengths,
          &PreparationParams::history_length}),
    list("prompt_bitmask", &SampleArgs::prompt_bitmask, &PreparationParams::prompt_mask,
         {.elements = Elements::words, .feature = &Spec::penalties}),
    list("output_counts", &SampleArgs::output_counts, &PreparationParams::output_counts,
         {.feature = &Spec::penalties}),
    parameter("repetition_penalty", &SampleArgs::repetition_penalty, "repetition_penalties",
              &SampleArgs::repetition_penalties, &PreparationParams::repetition, 1,
              {.range = kPositive,
               .feature = &Spec::penalties,
               .needs = {"output_tokens", "prompt_tokens", "history_tokens", "output_counts",
                         "prompt_bitmask"}}),
    parameter("frequency_penalty", &SampleArgs::frequency_penalty, "frequency_penalties",
              &SampleArgs::frequency_penalties, &PreparationParams::frequency, 0,
              {.feature = &Spec::penalties,
               .needs = {"output_tokens", "history_tokens", "output_counts"}}),
    parameter("presence_penalty", &SampleArgs::presence_penalty, "presence_penalties",
              &SampleArgs::presence_penalties, &PreparationParams::presence, 0,
              {.feature = &Spec::penalties,
               .needs = {"output_tokens", "history_tokens", "output_counts"}}),
};

inline constexpr std::tuple kBanInputs{
    list("allowed_tokens", &SampleArgs::allowed_tokens, &BanParams::allowed,
         {.feature = &Spec::bans},
         {"allowed_lengths", "allowed_lengths", &SampleArgs::allowed_lengths,
          &BanParams::allowed_length}),
    list("banned_tokens", &SampleArgs::banned_tokens, &BanParams::banned, {.feature = &Spec::bans},
         {"banned_lengths", "banned_lengths", &SampleArgs::banned_lengths,
          &BanParams::banned_length}),
    parameter("banned_until", &SampleArgs::banned_until, "banned_untils",
              &SampleArgs::banned_untils, &BanParams::banned_until, kForever,
              {.feature = &Spec::bans, .needs = {"banned_tokens"}}),
    list("bad_words", &SampleArgs::bad_words, &BanParams::word_tokens, {.feature = &Spec::bans}),
    list("bad_word_offsets", &SampleArgs::bad_word_offsets, &BanParams::word_offsets,
         {.feature = &Spec::bans},
         {"bad_word_counts", "bad_word_counts", &SampleArgs::bad_word_counts,
          &BanParams::word_count}),
};

inline constexpr std::array<const char*, 5> kOrderedHistory{"output_tokens", "prompt_tokens",
                                                            "history_tokens"};

inline constexpr std::tuple kHistoryInputs{
    parameter("penalty_last_n", &SampleArgs::penalty_last_n, "penalty_last_ns",
              &SampleArgs::penalty_last_ns, &HistoryParams::penalty_last_n, -1,
              {.off_below = true,
               .feature = &Spec::penalty_last_n,
               .needs = kOrderedHistory,
               .help = "How many last tokens the penalties see; -1 is all"}),
    parameter("dry_multiplier", &SampleArgs::dry_multiplier, "dry_multipliers",
              &SampleArgs::dry_multipliers, &HistoryParams::dry_multiplier, 0,
              {.range = kNotNegative,
               .feature = &Spec::dry,
               .needs = kOrderedHistory,
               .help = "Off at 0"}),
    parameter("dry_base", &SampleArgs::dry_base, "dry_bases", &SampleArgs::dry_bases,
              &HistoryParams::dry_base, 1.75F,
              {.range = kDryBases,
               .feature = &Spec::dry,
               .needs = {"dry_multiplier"},
               .help = "How fast the cost of a repeat grows"}),
    parameter("dry_allowed_length", &SampleArgs::dry_allowed_length, "dry_allowed_lengths",
              &SampleArgs::dry_allowed_lengths, &HistoryParams::dry_allowed_length, 2,
              {.range = kAllowedLengths,
               .feature = &Spec::dry,
               .needs = {"dry_multiplier"},
               .help = "The shortest repeat that DRY acts on"}),
    list("dry_breakers", &SampleArgs::dry_breakers, &HistoryParams::dry_breakers,
         {.feature = &Spec::dry},
         {"dry_breaker_lengths", "dry_breaker_lengths", &SampleArgs::dry_breaker_lengths,
          &HistoryParams::dry_breaker_length}),
    parameter("no_repeat_ngram_size", &SampleArgs::no_repeat_ngram_size, "no_repeat_ngram_sizes",
              &SampleArgs::no_repeat_ngram_sizes, &HistoryParams::no_repeat_ngram_size, 0,
              {.range = kNgramSizes,
               .feature = &Spec::no_repeat_ngram,
               .needs = kOrderedHistory,
               .help = "Off at 0"}),
};

/// A draw reads it, and so do a ban that ends and XTC's coin.
inline constexpr std::tuple kPositionInputs{
    parameter("position", &SampleArgs::position, "positions", &SampleArgs::positions,
              &DistributionParams::position, 0, {.by_row = true}),
};

/// For the operations that draw, and for XTC's coin.
inline constexpr std::tuple kDrawInputs{
    parameter("seed", &SampleArgs::seed, "seeds", &SampleArgs::seeds, &DistributionParams::seed, 0),
};

inline constexpr std::tuple kDraftTokenInputs{
    list("draft_tokens", &VerifyArgs::draft_tokens, &VerifyParams::drafts,
         {.needs_two_axes = true}),
};

inline constexpr std::tuple kLinkInputs{
    list("parents", &VerifyArgs::parents, &VerifyParams::parents),
    list("first_children", &VerifyArgs::first_children, &VerifyParams::first_children),
    list("next_siblings", &VerifyArgs::next_siblings, &VerifyParams::next_siblings),
};

inline constexpr auto kTreeInputs = std::tuple_cat(kDraftTokenInputs, kLinkInputs);

/// The rules of a stage's parameter, for its twin that cuts draft logits.
template <std::size_t kRow>
constexpr ParameterRules kDraftRules = [] {
  ParameterRules rules = std::get<kRow>(kStageInputs).rules;
  rules.needs = {"draft_logits"};
  return rules;
}();

inline constexpr std::tuple kDraftInputs{
    parameter("draft_temperature", &VerifyArgs::draft_temperature, "draft_temperatures",
              &VerifyArgs::draft_temperatures, &StageParams::temperature, 1, kDraftRules<0>),
    parameter("draft_top_k", &VerifyArgs::draft_top_k, "draft_top_ks", &VerifyArgs::draft_top_ks,
              &StageParams::top_k, 0, kDraftRules<1>),
    parameter("draft_top_p", &VerifyArgs::draft_top_p, "draft_top_ps", &VerifyArgs::draft_top_ps,
              &StageParams::top_p, 1, kDraftRules<2>),
    parameter("draft_min_p", &VerifyArgs::draft_min_p, "draft_min_ps", &VerifyArgs::draft_min_ps,
              &StageParams::min_p, 0, kDraftRules<3>),
};

/// All the rows of each C struct.
inline constexpr auto kSampleArgsInputs =
    std::tuple_cat(kStageInputs, kExtraStageInputs, kPreparationInputs, kBanInputs, kHistoryInputs,
                   kPositionInputs, kDrawInputs);
inline constexpr auto kVerifyArgsInputs = std::tuple_cat(kTreeInputs, kDraftInputs);

template <class Inputs, class Args>
void set_defaults(const Inputs& inputs, Args& args) {
  for_each_row(inputs, [&]<class Input>(const Input& input) {
    if constexpr (!IsList<Input>) args.*input.scalar = input.off;
  });
}

/// Whether a scalar leaves its parameter off, at any vocab.
template <class Input, class Scalar>
bool is_off(const Input& input, Scalar scalar) {
  const auto off = static_cast<Scalar>(input.off);
  return scalar == off || (input.rules.off_below && scalar < off);
}

/// Whether the spec lets a parameter be on.
inline bool allows(const Spec& spec, const ParameterRules& rules) {
  return (!rules.stage || spec.chain.has(*rules.stage)) && rules.feature.is_on(spec);
}

}  // namespace srt::ops
