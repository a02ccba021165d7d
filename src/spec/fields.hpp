// The table of a spec's fields. The C struct's conversion and defaults, JSON, manifests, the flags
// of `prewarm`, a kernel's Config and Python's keywords all walk it.
#pragma once

#include "common/tables.hpp"
#include "spec/extra_stages.hpp"
#include "spec/spec.hpp"

namespace srt {

/// A condition on a spec. While one is read, it may look only at fields of earlier rows.
using When = bool (*)(const Spec&);

namespace when {

constexpr bool always(const Spec& /*spec*/) { return true; }
constexpr bool never(const Spec& /*spec*/) { return false; }
constexpr bool samples(const Spec& spec) { return spec.op != Op::topk; }
constexpr bool reports(const Spec& spec) { return samples(spec) && spec.op != Op::filter; }
constexpr bool shards(const Spec& spec) { return spec.op == Op::sample || spec.op == Op::score; }
inline bool weighs_drafts(const Spec& spec) { return spec.weighs_drafts(); }

template <Op kOp>
constexpr bool op_is(const Spec& spec) {
  return spec.op == kOp;
}

}  // namespace when

struct FieldRules {
  When applies = when::always;  ///< Otherwise it must stay at its default.
  When required = when::never;  ///< In JSON.

  /// Canonical JSON has it even at its default. Not for a new field, since released JSON must stay.
  When always_written = when::never;

  bool is_keyword = false;  ///< Python takes it under its name, where other fields are implied.
  u32 (*narrow)(const Spec&, std::int64_t) = nullptr;  ///< Checks a number.
};

template <class Value, class Given>
struct SpecField {
  const char* name;
  std::conditional_t<std::is_same_v<Value, bool>, Feature, Value Spec::*> member;
  Given sampling_rt_spec::* given;
  const char* help;
  FieldRules rules;

  [[nodiscard]] constexpr Value of(const Spec& spec) const {
    if constexpr (std::is_same_v<Value, bool>) {
      return member.is_on(spec);
    } else {
      return spec.*member;
    }
  }
};

template <class Value, class Given>
constexpr SpecField<Value, Given> field(const char* name, Value Spec::* member,
                                        Given sampling_rt_spec::* given, const char* help,
                                        FieldRules rules) {
  return {name, member, given, help, rules};
}

u32 checked_vocab(const Spec& spec, std::int64_t vocab);
u32 checked_draft_vocab(const Spec& spec, std::int64_t vocab);
u32 checked_k(const Spec& spec, std::int64_t k);

inline constexpr std::tuple kMemberFields{
    field("op", &Spec::op, &sampling_rt_spec::op, "The operation",
          {.always_written = when::always}),
    field("dtype", &Spec::dtype, &sampling_rt_spec::dtype, "Of the logits or scores",
          {.required = when::always, .always_written = when::always}),
    field("vocab", &Spec::vocab, &sampling_rt_spec::vocab,
          "The size of the vocabulary; for topk, the longest row",
          {.required = when::always, .always_written = when::always, .narrow = checked_vocab}),
    field("k", &Spec::k, &sampling_rt_spec::k,
          "The largest top-k expected, or 0 (default); for topk, how many to select",
          {.required = when::op_is<Op::topk>, .always_written = when::always, .narrow = checked_k}),
    field("deterministic", &Spec::deterministic, &sampling_rt_spec::deterministic,
          "Whether a seed gives the same result everywhere",
          {.always_written = when::always, .is_keyword = true}),
    field("sort", &Spec::sort, &sampling_rt_spec::sort, "For topk, the order of the indices",
          {.applies = when::op_is<Op::topk>, .always_written = when::always, .is_keyword = true}),
    field("chain", &Spec::chain, &sampling_rt_spec::chain,
          "A preset (default hf), or stages separated by commas",
          {.applies = when::samples, .always_written = when::always, .is_keyword = true}),
    field("ties", &Spec::ties, &sampling_rt_spec::ties,
          "Which of equal values are kept; last is for topk, and all and top_k for the others",
          {.always_written = when::samples, .is_keyword = true}),
    field("input", &Spec::input, &sampling_rt_spec::input, "What the rows hold",
          {.applies = when::samples, .is_keyword = true}),
    field("bitmask", &Spec::bitmask, &sampling_rt_spec::bitmask,
          "Whether calls may have a grammar mask", {.applies = when::samples}),
    field("logit_bias", &Spec::logit_bias, &sampling_rt_spec::logit_bias,
          "Whether calls may have a logit bias", {.applies = when::samples}),
    field("penalties", &Spec::penalties, &sampling_rt_spec::penalties,
          "Whether calls may have penalties", {.applies = when::samples}),
    field("logprobs", &Spec::logprobs, &sampling_rt_spec::logprobs,
          "What logprobs describe (score takes none as raw)", {.applies = when::reports}),
    field("output", &Spec::output, &sampling_rt_spec::output, "For filter, what it writes",
          {.applies = when::op_is<Op::filter>, .always_written = when::always, .is_keyword = true}),
    field("rule", &Spec::rule, &sampling_rt_spec::rule, "For verify, when a draft is accepted",
          {.applies = when::op_is<Op::verify>, .always_written = when::always, .is_keyword = true}),
    field("draft", &Spec::draft, &sampling_rt_spec::draft,
          "For rejection and block, what the drafts' rows hold",
          {.applies = when::op_is<Op::verify>, .always_written = when::weighs_drafts}),
    field("draft_dtype", &Spec::draft_dtype, &sampling_rt_spec::draft_dtype,
          "Of the drafts' rows: f32, f16 or bf16 (default f32 for probabilities, and dtype for "
          "logits)",
          {.applies = when::op_is<Op::verify>}),
    field("draft_vocab", &Spec::draft_vocab, &sampling_rt_spec::draft_vocab,
          "The width of the drafts' rows, if that is less than vocab",
          {.applies = when::op_is<Op::verify>, .narrow = checked_draft_vocab}),
    field("bans", &Spec::bans, &sampling_rt_spec::bans,
          "Whether calls may have allowed tokens, banned tokens and bad words",
          {.applies = when::samples}),
    field("entropy", &Spec::entropy, &sampling_rt_spec::entropy,
          "Whether calls may ask for the entropy; it needs logprobs", {.applies = when::reports}),
    field("kept", &Spec::kept, &sampling_rt_spec::kept, "Whether calls may ask for the kept set",
          {.applies = when::reports}),
    field("gradient", &Spec::gradient, &sampling_rt_spec::gradient,
          "For score, whether calls may ask for the gradient", {.applies = when::op_is<Op::score>}),
    field("sharded", &Spec::sharded, &sampling_rt_spec::sharded,
          "For sample and score, whether ranks divide the columns of the logits",
          {.applies = when::shards}),
    field("min_keep", &Spec::min_keep, &sampling_rt_spec::min_keep,
          "Whether calls may put a floor on what filters keep", {.applies = when::samples}),
    field("penalty_last_n", &Spec::penalty_last_n, &sampling_rt_spec::penalty_last_n,
          "Whether calls may put a window on the penalties", {.applies = when::samples}),
    field("dry", &Spec::dry, &sampling_rt_spec::dry, "Whether calls may have DRY",
          {.applies = when::samples}),
    field("no_repeat_ngram", &Spec::no_repeat_ngram, &sampling_rt_spec::no_repeat_ngram,
          "Whether calls may ban repeated n-grams", {.applies = when::samples}),
};

constexpr SpecField<bool, std::int32_t> stage_field(const ExtraStage& row) {
  return {kStageNames[static_cast<u32>(row.stage)],
          row.stage,
          row.field,
          row.help,
          {.applies = when::samples}};
}

/// In the order of canonical JSON.
inline constexpr auto kSpecFields =
    std::tuple_cat(kMemberFields, rows_from(kExtraStages, stage_field));

std::vector<std::string_view> spec_field_names();

/// What sampling_rt_spec_init() gives. The fields that have no default are 0.
sampling_rt_spec default_spec();

/// The field that turns a feature on.
constexpr SpecField<bool, std::int32_t> feature_field(Feature feature) {
  SpecField<bool, std::int32_t> found{};
  for_each_row(kSpecFields, [&]<class Value, class Given>(const SpecField<Value, Given>& row) {
    if constexpr (std::is_same_v<Value, bool>) {
      if (row.member == feature) found = row;
    }
  });
  return found;
}

}  // namespace srt
