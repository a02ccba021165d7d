// What is fixed when a kernel is compiled, and the architecture it is compiled for.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "shared/options.hpp"
#include "shared/shape.hpp"
#include "shared/topk_shape.hpp"
#include "spec/chain.hpp"

namespace srt {

/// The options of the operations that cut a row. Each is at its default unless it is used.
struct Features {
  Values input = Values::logits;
  bool bitmask = false;
  bool logit_bias = false;
  bool penalties = false;
  Logprobs logprobs = Logprobs::none;  ///< For `sample`.
  Values output = Values::probs;       ///< For `filter`.
  Rule rule = Rule::rejection;         ///< For `verify`, as are the rest.
  Values draft = Values::probs;
  std::optional<Dtype> draft_dtype = std::nullopt;
};

/// Valid and canonical once it has come from `sample_spec`, `with_features` or `topk_spec`.
struct Spec {
  Op op = Op::sample;
  Dtype dtype = Dtype::f32;
  u32 vocab = 1;
  u32 k = 0;
  bool deterministic = true;
  bool all_ties = false;   ///< Not for `topk`.
  Chain chain = Chain();   ///< Not for `topk`.
  Sort sort = Sort::none;  ///< For `topk`.
  bool last_ties = false;  ///< For `topk`.
  Features features = {};

  [[nodiscard]] bool uses_rejection() const {
    return op == Op::verify && features.rule == Rule::rejection;
  }
  [[nodiscard]] Dtype draft_dtype() const { return features.draft_dtype.value_or(dtype); }

  [[nodiscard]] Shape shape() const {
    return {vocab, k, features.logit_bias || features.penalties,
            features.logprobs == Logprobs::raw || uses_rejection()};
  }
};

/// What a sampler's k and a selector's vocab are rounded to.
u32 top_k_bucket(std::int64_t k, std::int64_t vocab);
u32 topk_capacity(std::int64_t vocab);

/// Checks the fields, and rounds k to its bucket.
Spec sample_spec(Dtype dtype, std::int64_t vocab, std::int64_t k, bool deterministic, bool all_ties,
                 std::string_view chain);

/// Makes a spec of `sample_spec` one for `op`, which is not `topk`, and checks that the features
/// fit.
Spec with_features(Spec spec, Op op, Features features);

/// Checks the fields, and rounds vocab up to a capacity.
Spec topk_spec(Dtype dtype, std::int64_t vocab, std::int64_t k, bool deterministic, Sort sort,
               bool last_ties = false);

/// Refuses a field of another operation that is not at its default.
void refuse_foreign(Op op, std::string_view field, bool is_set);

/// The same for the features that `op` does not have.
void refuse_foreign(Op op, const Features& features);

/// Leaves out the features that are off.
nlohmann::ordered_json to_json(const Spec& spec);

/// "sample bf16 vocab=151936 k=64 ...", for people, from a spec's JSON.
std::string describe_spec(const nlohmann::ordered_json& spec);

std::string_view name_of(Op op);
std::string_view name_of(Values values);
std::string_view name_of(Logprobs logprobs);
std::string_view name_of(Rule rule);
std::string_view name_of(Sort sort);
std::string_view name_of(Dtype dtype);

/// Takes "bf16", "BF16" and "bfloat16" alike.
Dtype parse_dtype(std::string_view text);

constexpr int kOldestArch = 80;

/// 90 for "sm_90", "sm90", "90" or "9.0".
int parse_arch(std::string_view text);

std::string arch_name(int arch);

}  // namespace srt
