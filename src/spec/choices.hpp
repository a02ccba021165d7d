// The values of each enumeration in a spec, as text and as the C header has them.
#pragma once

#include <sampling_rt/sampling_rt.h>

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "common/text.hpp"
#include "core/options.hpp"
#include "core/scalar.hpp"

namespace srt {

template <class Enum>
struct Choice {
  Enum value;
  std::string_view name;  ///< In JSON, in flags, in Python and in the enumeration itself.
  std::int32_t constant;  ///< Its name is SAMPLING_RT_, the prefix, and then `name` in capitals.
};

template <class Enum, std::size_t kCount>
struct Choices {
  std::string_view type;
  std::string_view prefix;
  std::array<Choice<Enum>, kCount> all;
};

constexpr Choices<Op, 5> choices_of(Op /*any*/) {
  return {"Op",
          "OP_",
          {{{Op::sample, "sample", SAMPLING_RT_OP_SAMPLE},
            {Op::topk, "topk", SAMPLING_RT_OP_TOPK},
            {Op::filter, "filter", SAMPLING_RT_OP_FILTER},
            {Op::verify, "verify", SAMPLING_RT_OP_VERIFY},
            {Op::score, "score", SAMPLING_RT_OP_SCORE}}}};
}

constexpr Choices<Dtype, 3> choices_of(Dtype /*any*/) {
  return {"Dtype",
          "",
          {{{Dtype::f32, "f32", SAMPLING_RT_F32},
            {Dtype::f16, "f16", SAMPLING_RT_F16},
            {Dtype::bf16, "bf16", SAMPLING_RT_BF16}}}};
}

constexpr Choices<Ties, 4> choices_of(Ties /*any*/) {
  return {"Ties",
          "TIES_",
          {{{Ties::first, "first", SAMPLING_RT_TIES_FIRST},
            {Ties::all, "all", SAMPLING_RT_TIES_ALL},
            {Ties::last, "last", SAMPLING_RT_TIES_LAST},
            {Ties::top_k, "top_k", SAMPLING_RT_TIES_TOP_K}}}};
}

constexpr Choices<Sort, 3> choices_of(Sort /*any*/) {
  return {"Sort",
          "SORT_",
          {{{Sort::none, "none", SAMPLING_RT_SORT_NONE},
            {Sort::ascending, "ascending", SAMPLING_RT_SORT_ASCENDING},
            {Sort::value, "value", SAMPLING_RT_SORT_VALUE}}}};
}

constexpr Choices<Values, 2> choices_of(Values /*any*/) {
  return {"Values",
          "",
          {{{Values::logits, "logits", SAMPLING_RT_LOGITS},
            {Values::probs, "probs", SAMPLING_RT_PROBS}}}};
}

constexpr Choices<FilterOutput, 3> choices_of(FilterOutput /*any*/) {
  return {"FilterOutput",
          "",
          {{{FilterOutput::logits, "logits", SAMPLING_RT_LOGITS},
            {FilterOutput::probs, "probs", SAMPLING_RT_PROBS},
            {FilterOutput::logprobs, "logprobs", SAMPLING_RT_LOGPROBS}}}};
}

constexpr Choices<Logprobs, 4> choices_of(Logprobs /*any*/) {
  return {"Logprobs",
          "LOGPROBS_",
          {{{Logprobs::none, "none", SAMPLING_RT_LOGPROBS_NONE},
            {Logprobs::raw, "raw", SAMPLING_RT_LOGPROBS_RAW},
            {Logprobs::processed, "processed", SAMPLING_RT_LOGPROBS_PROCESSED},
            {Logprobs::scaled, "scaled", SAMPLING_RT_LOGPROBS_SCALED}}}};
}

constexpr Choices<Rule, 4> choices_of(Rule /*any*/) {
  return {"Rule",
          "RULE_",
          {{{Rule::rejection, "rejection", SAMPLING_RT_RULE_REJECTION},
            {Rule::target_only, "target_only", SAMPLING_RT_RULE_TARGET_ONLY},
            {Rule::match, "match", SAMPLING_RT_RULE_MATCH},
            {Rule::block, "block", SAMPLING_RT_RULE_BLOCK}}}};
}

template <class Enum>
concept HasChoices = requires(Enum value) { choices_of(value); };

template <HasChoices Enum>
constexpr Choice<Enum> choice_of(Enum value) {
  const auto choices = choices_of(value);
  return *std::ranges::find(choices.all, value, &Choice<Enum>::value);
}

template <HasChoices Enum>
constexpr std::string_view name_of(Enum value) {
  return choice_of(value).name;
}

/// "SAMPLING_RT_OP_TOPK" for the prefix "OP_" and the name "topk".
std::string constant_name(std::string_view prefix, std::string_view name);

/// Refuses `given` for a field, and lists what is allowed.
[[noreturn]] void reject_choice(std::string_view field, const std::string& given,
                                const std::vector<std::string>& allowed);

template <HasChoices Enum>
std::vector<std::string> choice_names() {
  constexpr auto kChoices = choices_of(Enum{});
  std::vector<std::string> names;
  for (const Choice<Enum>& choice : kChoices.all) names.emplace_back(choice.name);
  return names;
}

template <HasChoices Enum>
Enum choice_named(std::string_view field, std::string_view name) {
  constexpr auto kChoices = choices_of(Enum{});
  for (const Choice<Enum>& choice : kChoices.all) {
    if (choice.name == name) return choice.value;
  }
  reject_choice(field, in_quotes(name), choice_names<Enum>());
}

template <HasChoices Enum>
std::int32_t constant_named(std::string_view field, std::string_view name) {
  return choice_of(choice_named<Enum>(field, name)).constant;
}

template <HasChoices Enum>
Enum choice_numbered(std::string_view field, std::int32_t constant) {
  constexpr auto kChoices = choices_of(Enum{});
  for (const Choice<Enum>& choice : kChoices.all) {
    if (choice.constant == constant) return choice.value;
  }
  std::vector<std::string> allowed;
  for (const Choice<Enum>& choice : kChoices.all)
    allowed.push_back(constant_name(kChoices.prefix, choice.name));
  reject_choice(field, std::to_string(constant), allowed);
}

/// Takes "bf16", "BF16" and "bfloat16" alike.
Dtype parse_dtype(std::string_view text);

/// Refuses a field of a C struct that is not 0 or 1.
bool flag(std::string_view field, std::int64_t value);

}  // namespace srt
