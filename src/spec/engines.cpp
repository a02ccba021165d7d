#include "spec/engines.hpp"

#include <fmt/ranges.h>

#include <array>

#include "common/error.hpp"
#include "common/text.hpp"
#include "spec/manifest.hpp"

namespace srt {
namespace {

using Names = std::initializer_list<std::string_view>;

/// The value of a field, which must be one of `names`; or else `otherwise`.
std::string setting(const Json& server, const char* field, Names names, const char* otherwise) {
  if (!server.contains(field)) return otherwise;
  std::string given = text_of(field, server[field]);
  if (std::ranges::count(names, given) == 0)
    reject(field, in_quotes(given), fmt::format("{}", fmt::join(names, " or ")));
  return given;
}

Json joined(Json fields, const Json& more) {
  fields.update(more);
  return fields;
}

/// The draw, or the verifier, for each dtype. Rows that vLLM has edited itself are in f32.
void add_vllm_draws(const Json& server, const Json& fields, Json& specs) {
  const std::string rule = setting(server, "rule", {"match", "rejection", "block"}, "");
  const bool weighs_drafts = !rule.empty() && rule != "match";
  std::vector<Json> draws;
  if (!weighs_drafts) draws.push_back({{"op", "sample"}});
  if (!rule.empty()) draws.push_back({{"op", "verify"}, {"rule", rule}});
  if (weighs_drafts) draws.back().update({{"draft", "logits"}, {"draft_dtype", fields["dtype"]}});
  for (const char* name : {"draft_dtype", "draft_vocab"}) {
    if (!server.contains(name)) continue;
    if (!weighs_drafts) reject(name, "set", "left out unless the rule is rejection or block");
    draws.back()[name] = server[name];
  }
  for (const Json& draw : draws) {
    specs.push_back(joined(draw, fields));
    if (spec_from_json(specs.back()).dtype != Dtype::f32)
      specs.push_back(joined(specs.back(), {{"dtype", "f32"}}));
  }
}

Json vllm_specs(const Json& server) {
  check_fields("a vLLM server", server,
               {"vocab", "dtype", "logprobs", "rule", "draft_dtype", "draft_vocab"});
  const std::string mode = setting(
      server, "logprobs", {"raw_logprobs", "processed_logprobs", "raw_logits", "processed_logits"},
      "raw_logprobs");
  const Json model{
      {"vocab", field_of(server, "vocab")}, {"dtype", field_of(server, "dtype")}, {"k", 64}};
  const Json cut = joined(model, {{"chain", "vllm"}, {"ties", "top_k"}});
  Json fields = joined(cut, {{"logit_bias", true}, {"penalties", true}, {"bans", true}});
  if (mode == "raw_logprobs") fields["logprobs"] = "raw";
  if (mode == "processed_logprobs") fields.update({{"logprobs", "processed"}, {"kept", true}});

  Json specs = Json::array();
  add_vllm_draws(server, fields, specs);
  if (mode.ends_with("_logprobs"))
    specs.push_back(joined(model, {{"op", "score"}, {"logprobs", "raw"}}));
  if (mode.starts_with("processed_"))
    specs.push_back(joined(cut, {{"op", "filter"}, {"dtype", "f32"}, {"output", "logits"}}));
  return specs;
}

/// SGLang casts the logits to f32. With any rule it verifies some batches by `match`.
Json sglang_specs(const Json& server) {
  check_fields("an SGLang server", server, {"vocab", "dtype", "logprobs", "rule"});
  const std::string mode = setting(server, "logprobs", {"scaled", "raw"}, "scaled");
  const std::string rule = setting(server, "rule", {"target_only", "rejection", "block"}, "");
  const Json fields{
      {"vocab", field_of(server, "vocab")}, {"dtype", "f32"}, {"k", 64}, {"chain", "joint"}};
  Json specs = Json::array();
  specs.push_back(joined(fields, {{"op", "sample"}, {"logprobs", mode}}));
  specs.push_back(joined(fields, {{"op", "score"}, {"logprobs", "processed"}, {"kept", true}}));
  if (rule.empty()) return specs;
  for (const std::string& own : {std::string("match"), rule})
    specs.push_back(joined(fields, {{"op", "verify"}, {"rule", own}}));
  return specs;
}

/// transformers casts the logits to f32. `filter` is for `output_scores`. The second pair of
/// modules is for the rarer settings, and its window keeps the repetition penalty off a prompt's
/// padding.
Json transformers_specs(const Json& server) {
  check_fields("a transformers model", server, {"vocab", "dtype"});
  const Json fields{{"vocab", field_of(server, "vocab")},
                    {"dtype", "f32"},
                    {"k", 64},
                    {"chain", "hf"},
                    {"ties", "top_k"},
                    {"penalties", true},
                    {"bans", true}};
  const Json extended = joined(fields, {{"typical_p", true},
                                        {"epsilon_cutoff", true},
                                        {"eta_cutoff", true},
                                        {"no_repeat_ngram", true},
                                        {"penalty_last_n", true}});
  Json specs = Json::array();
  for (const Json& own : {fields, extended}) {
    specs.push_back(joined(own, {{"op", "sample"}}));
    specs.push_back(joined(own, {{"op", "filter"}, {"output", "logits"}}));
  }
  return specs;
}

constexpr auto kEngines = std::to_array<std::pair<std::string_view, Json (*)(const Json&)>>(
    {{"vllm", vllm_specs}, {"sglang", sglang_specs}, {"transformers", transformers_specs}});

}  // namespace

std::vector<std::string_view> engine_names() {
  std::vector<std::string_view> names;
  for (const auto& [name, specs_for] : kEngines) names.push_back(name);
  return names;
}

Json engine_specs(std::string_view engine, const Json& server) {
  for (const auto& [name, specs_for] : kEngines) {
    if (name == engine) return specs_for(server);
  }
  reject("engine", in_quotes(engine), fmt::format("{}", fmt::join(engine_names(), " or ")));
}

}  // namespace srt
