// What is fixed when a kernel is compiled.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "core/sampler_shape.hpp"
#include "core/topk_shape.hpp"
#include "spec/arch.hpp"
#include "spec/chain.hpp"
#include "spec/choices.hpp"

namespace srt {

/// Each member has a row in spec/fields.hpp, and its default here. Once specs are canonical, equal
/// ones have the same module, so a Spec is the key of every map of modules or kernels.
struct Spec {
  Op op = Op::sample;
  Dtype dtype = Dtype::f32;
  u32 vocab = 1;
  u32 k = 0;
  bool deterministic = true;
  Sort sort = Sort::none;
  Chain chain = kDefaultChain;
  Ties ties = Ties::first;
  Values input = Values::logits;
  bool bitmask = false;
  bool logit_bias = false;
  bool penalties = false;
  Logprobs logprobs = Logprobs::none;
  FilterOutput output = FilterOutput::probs;
  Rule rule = Rule::rejection;
  Values draft = Values::probs;
  std::optional<Dtype> draft_dtype = std::nullopt;  ///< Set in a canonical spec that weighs drafts.
  u32 draft_vocab = 0;                              ///< 0 if it is the vocab.
  bool bans = false;
  bool entropy = false;
  bool kept = false;
  bool gradient = false;
  bool sharded = false;
  bool min_keep = false;
  bool penalty_last_n = false;
  bool dry = false;
  bool no_repeat_ngram = false;

  auto operator<=>(const Spec&) const = default;

  [[nodiscard]] bool has_edits() const { return logit_bias || penalties || bans; }
  [[nodiscard]] bool is_staged() const { return chain.has_extra() || min_keep; }
  [[nodiscard]] bool reads_history() const { return penalty_last_n || dry || no_repeat_ngram; }
  [[nodiscard]] bool weighs_drafts() const { return op == Op::verify && srt::weighs_drafts(rule); }
  [[nodiscard]] Dtype dtype_of_draft() const { return draft_dtype.value_or(dtype); }
  [[nodiscard]] u32 vocab_of_draft() const { return draft_vocab != 0 ? draft_vocab : vocab; }

  [[nodiscard]] TopKShape topk_shape(int arch) const {
    return {vocab, k, sort == Sort::value, arch};
  }

  /// That a block takes, in a module that was compiled for `arch`.
  [[nodiscard]] u32 shared_bytes(int arch) const {
    if (op == Op::topk) return topk_shape(arch).shared_bytes();
    return SamplerShape{vocab,          k,
                        has_edits(),    is_uncut(logprobs) || weighs_drafts(),
                        entropy,        op == Op::verify,
                        sharded,        is_staged(),
                        reads_history()}
        .shared_bytes();
  }
};

/// What a spec has on or off: a member, or an extra stage, which is on if the chain has it.
struct Feature {
  bool Spec::* member = nullptr;
  std::optional<Stage> stage;

  /// The feature of an input that needs none.
  constexpr Feature() = default;
  constexpr Feature(bool Spec::* own) : member(own) {}
  constexpr Feature(Stage extra) : stage(extra) {}

  bool operator==(const Feature&) const = default;
  constexpr explicit operator bool() const { return member != nullptr || stage; }

  [[nodiscard]] constexpr bool is_on(const Spec& spec) const {
    return stage ? spec.chain.has(*stage) : member == nullptr || spec.*member;
  }

  /// Off leaves a stage in a chain that lists it.
  void set(Spec& spec, bool on) const {
    if (member != nullptr) spec.*member = on;
    if (stage && on) spec.chain = with_stage(spec.chain, *stage);
  }
};

/// Refuses fields that do not go together, and gives one form to specs that mean the same. That
/// rounds a sampler's k to its bucket, and a selector's vocab up to a capacity.
Spec canonical(Spec spec);

/// Each gives a canonical spec. The JSON has no lists and no architecture.
Spec spec_of(const sampling_rt_spec& given);
Spec spec_from_json(const nlohmann::ordered_json& given);

/// Leaves out the options that are off.
nlohmann::ordered_json to_json(const Spec& spec);

/// "sample bf16 vocab=151936 k=64 ...", for people, from a spec's JSON.
std::string describe_spec(const nlohmann::ordered_json& spec);

}  // namespace srt
