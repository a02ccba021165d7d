#include "spec/spec.hpp"

#include <charconv>
#include <nlohmann/json.hpp>

#include "common/error.hpp"
#include "common/text.hpp"
#include "shared/order.hpp"

namespace srt {
namespace {

constexpr u32 kLargeTopK = 1024;

u32 checked_vocab(std::int64_t vocab) {
  if (vocab < 1 || vocab > kMaxVocab) reject("vocab", vocab, "from 1 to 4194304");
  return static_cast<u32>(vocab);
}

}  // namespace

u32 top_k_bucket(std::int64_t k, std::int64_t vocab) {
  if (k <= 0 || k >= vocab) return 0;
  return k <= kSmallTopK ? kSmallTopK : kLargeTopK;
}

u32 topk_capacity(std::int64_t vocab) {
  return checked_vocab(vocab) <= kShortRow ? kShortRow : kMaxVocab;
}

Spec sample_spec(Dtype dtype, std::int64_t vocab, std::int64_t k, bool deterministic, bool all_ties,
                 std::string_view chain) {
  if (k < 0) reject("k", k, "0 (no top-k) or more");
  const Chain parsed(chain);
  const bool cuts_ties = parsed.has(Stage::top_k) || parsed.has(Stage::top_p);
  return {.dtype = dtype,
          .vocab = checked_vocab(vocab),
          .k = parsed.has(Stage::top_k) ? top_k_bucket(k, vocab) : 0,
          .deterministic = deterministic,
          .all_ties = all_ties && cuts_ties,
          .chain = parsed};
}

Spec with_features(Spec spec, Op op, Features features) {
  refuse_foreign(op, features);
  spec.op = op;
  const bool edits = features.logit_bias || features.penalties;
  if (features.input == Values::probs && edits)
    reject("input", "probs", "logits for logit_bias or penalties");
  if (spec.vocab > kMaxVocabWithTables &&
      (edits || features.logprobs != Logprobs::none || op == Op::verify)) {
    reject("vocab", spec.vocab, "at most 1048576 for logit_bias, penalties, logprobs or verify");
  }
  if (features.rule != Rule::rejection &&
      (features.draft != Values::probs || features.draft_dtype)) {
    reject("rule", name_of(features.rule), "rejection when draft or draft_dtype is set");
  }
  if (features.draft == Values::logits) {
    if (features.input != Values::logits)
      reject("draft", "logits", "probs when the input is probs");
    if (features.draft_dtype.value_or(spec.dtype) != spec.dtype) {
      reject("draft_dtype", name_of(features.draft_dtype.value_or(spec.dtype)),
             fmt::format("the dtype ({}) for draft logits", name_of(spec.dtype)));
    }
  }
  spec.features = features;
  if (spec.uses_rejection() && !features.draft_dtype)
    spec.features.draft_dtype = features.draft == Values::probs ? Dtype::f32 : spec.dtype;
  return spec;
}

Spec topk_spec(Dtype dtype, std::int64_t vocab, std::int64_t k, bool deterministic, Sort sort,
               bool last_ties) {
  if (k < 1 || k > kMaxSelected) reject("k", k, "from 1 to 8192 for topk");
  if (!deterministic && sort != Sort::none) {
    reject("sort", name_of(sort),
           "none unless deterministic is true, since sorting would hide a set that may change");
  }
  return {.op = Op::topk,
          .dtype = dtype,
          .vocab = topk_capacity(vocab),
          .k = static_cast<u32>(k),
          .deterministic = deterministic,
          .sort = deterministic && sort == Sort::none ? Sort::ascending : sort,
          .last_ties = last_ties};
}

void refuse_foreign(Op op, std::string_view field, bool is_set) {
  if (is_set)
    fail(Fault::invalid_argument, "{} is set, but a {} spec has no such field", field, name_of(op));
}

void refuse_foreign(Op op, const Features& features) {
  const auto only_for = [&](bool has_it, std::string_view field, bool is_set) {
    refuse_foreign(op, field, is_set && !has_it);
  };
  only_for(op != Op::topk, "input", features.input != Values::logits);
  only_for(op != Op::topk, "bitmask", features.bitmask);
  only_for(op != Op::topk, "logit_bias", features.logit_bias);
  only_for(op != Op::topk, "penalties", features.penalties);
  only_for(op == Op::sample, "logprobs", features.logprobs != Logprobs::none);
  only_for(op == Op::filter, "output", features.output != Values::probs);
  only_for(op == Op::verify, "rule", features.rule != Rule::rejection);
  only_for(op == Op::verify, "draft", features.draft != Values::probs);
  only_for(op == Op::verify, "draft_dtype", features.draft_dtype.has_value());
}

nlohmann::ordered_json to_json(const Spec& spec) {
  nlohmann::ordered_json fields{{"op", name_of(spec.op)},
                                {"dtype", name_of(spec.dtype)},
                                {"vocab", spec.vocab},
                                {"k", spec.k},
                                {"deterministic", spec.deterministic}};
  if (spec.op == Op::topk) {
    fields["sort"] = name_of(spec.sort);
    if (spec.last_ties) fields["ties"] = "last";
  } else {
    fields["chain"] = spec.chain.name();
    fields["ties"] = spec.all_ties ? "all" : "first";
  }
  const Features& features = spec.features;
  if (features.input != Values::logits) fields["input"] = name_of(features.input);
  if (features.bitmask) fields["bitmask"] = true;
  if (features.logit_bias) fields["logit_bias"] = true;
  if (features.penalties) fields["penalties"] = true;
  if (features.logprobs != Logprobs::none) fields["logprobs"] = name_of(features.logprobs);
  if (spec.op == Op::filter) fields["output"] = name_of(features.output);
  if (spec.op == Op::verify) fields["rule"] = name_of(features.rule);
  if (spec.uses_rejection()) {
    fields["draft"] = name_of(features.draft);
    fields["draft_dtype"] = name_of(spec.draft_dtype());
  }
  return fields;
}

std::string describe_spec(const nlohmann::ordered_json& spec) {
  std::string text;
  for (const auto& [field, value] : spec.items()) {
    if (!text.empty()) text += ' ';
    if (field != "op" && field != "dtype") text += field + '=';
    text += value.is_string() ? value.get<std::string>() : one_line(value);
  }
  return text;
}

std::string_view name_of(Op op) {
  return op == Op::sample   ? "sample"
         : op == Op::topk   ? "topk"
         : op == Op::filter ? "filter"
                            : "verify";
}

std::string_view name_of(Values values) { return values == Values::logits ? "logits" : "probs"; }

std::string_view name_of(Logprobs logprobs) {
  return logprobs == Logprobs::none ? "none" : logprobs == Logprobs::raw ? "raw" : "processed";
}

std::string_view name_of(Rule rule) {
  return rule == Rule::rejection ? "rejection" : rule == Rule::match ? "match" : "target_only";
}

std::string_view name_of(Sort sort) {
  return sort == Sort::none ? "none" : sort == Sort::ascending ? "ascending" : "value";
}

std::string_view name_of(Dtype dtype) {
  return dtype == Dtype::f32 ? "f32" : dtype == Dtype::f16 ? "f16" : "bf16";
}

Dtype parse_dtype(std::string_view text) {
  std::string name = lower_case(text);
  if (name.starts_with("torch.")) name.erase(0, name.find('.') + 1);
  if (name == "f32" || name == "fp32" || name == "float32" || name == "float") return Dtype::f32;
  if (name == "f16" || name == "fp16" || name == "float16" || name == "half") return Dtype::f16;
  if (name == "bf16" || name == "bfloat16") return Dtype::bf16;
  reject("dtype", in_quotes(text), "f32, f16 or bf16");
}

int parse_arch(std::string_view text) {
  std::string digits = lower_case(text);
  if (digits.starts_with("sm")) digits.erase(0, digits.starts_with("sm_") ? 3 : 2);
  if (digits.size() > 2 && digits[digits.size() - 2] == '.') digits.erase(digits.size() - 2, 1);
  int arch = 0;
  const char* end = digits.data() + digits.size();
  const auto parsed = std::from_chars(digits.data(), end, arch);
  if (parsed.ec != std::errc{} || parsed.ptr != end) {
    reject("arch", in_quotes(text), "an architecture with no suffix, such as sm_90");
  }
  if (arch < kOldestArch) reject("arch", in_quotes(text), "sm_80 or newer");
  return arch;
}

std::string arch_name(int arch) { return fmt::format("sm_{}", arch); }

}  // namespace srt
