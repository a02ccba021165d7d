// What is fixed when a kernel is compiled, and the architecture it is compiled for.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "shared/shape.hpp"
#include "shared/topk_shape.hpp"
#include "spec/chain.hpp"

namespace srt {

enum class Op { sample, topk };

/// Valid and canonical once it has come from `sample_spec` or `topk_spec`.
struct Spec {
  Op op = Op::sample;
  Dtype dtype = Dtype::f32;
  u32 vocab = 1;
  u32 k = 0;
  bool deterministic = true;
  bool all_ties = false;   ///< For `sample`.
  Chain chain = Chain();   ///< For `sample`.
  Sort sort = Sort::none;  ///< For `topk`.

  [[nodiscard]] Shape shape() const { return {vocab, k}; }
};

/// What a sampler's k and a selector's vocab are rounded to.
u32 top_k_bucket(std::int64_t k, std::int64_t vocab);
u32 topk_capacity(std::int64_t vocab);

/// Checks the fields, and rounds k to its bucket.
Spec sample_spec(Dtype dtype, std::int64_t vocab, std::int64_t k, bool deterministic, bool all_ties,
                 std::string_view chain);

/// Checks the fields, and rounds vocab up to a capacity.
Spec topk_spec(Dtype dtype, std::int64_t vocab, std::int64_t k, bool deterministic, Sort sort);

/// Refuses a field of another operation that is not at its default.
void refuse_foreign(Op op, std::string_view field, bool is_set);

nlohmann::ordered_json to_json(const Spec& spec);

/// "sample bf16 vocab=151936 k=64 ...", for people, from a spec's JSON.
std::string describe_spec(const nlohmann::ordered_json& spec);

std::string_view name_of(Op op);
std::string_view name_of(Sort sort);
std::string_view name_of(Dtype dtype);

/// Takes "bf16", "BF16" and "bfloat16" alike.
Dtype parse_dtype(std::string_view text);

constexpr int kOldestArch = 80;

/// 90 for "sm_90", "sm90", "90" or "9.0".
int parse_arch(std::string_view text);

std::string arch_name(int arch);

}  // namespace srt
