#include "jit/recipe.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/json.hpp"
#include "common/text.hpp"

namespace srt::jit {
namespace {

constexpr std::string_view kConfigTemplate = R"(#pragma once
#include "shared/options.hpp"
#include "shared/request.hpp"
#include "shared/topk_shape.hpp"
namespace srt {{
struct Config {{
  static constexpr Dtype kDtype = Dtype::{};
  static constexpr u32 kVocab = {};
  static constexpr u32 kTopK = {};
  static constexpr bool kDeterministic = {};
  static constexpr bool kAllTies = {};
  static constexpr ChainOrder kOrder{{{}, {}, {}, {}}};
  static constexpr Sort kSort = Sort::{};
  static constexpr bool kLastTies = {};
  static constexpr Op kOp = Op::{};
  static constexpr Values kInput = Values::{};
  static constexpr bool kMask = {};
  static constexpr bool kBias = {};
  static constexpr bool kPenalties = {};
  static constexpr Logprobs kLogprobs = Logprobs::{};
  static constexpr Values kOutput = Values::{};
  static constexpr Rule kRule = Rule::{};
  static constexpr Values kDraft = Values::{};
  static constexpr Dtype kDraftDtype = Dtype::{};
}};
}}
)";

std::string config_of(const Spec& spec) {
  const Features& features = spec.features;
  const ChainOrder order = spec.chain.order();
  return fmt::format(kConfigTemplate, name_of(spec.dtype), spec.vocab, spec.k, spec.deterministic,
                     spec.all_ties, order.top_k_before_top_p, order.min_p_before_top_p,
                     order.temperature_before_top_p, order.temperature_before_min_p,
                     name_of(spec.sort), spec.last_ties, name_of(spec.op), name_of(features.input),
                     features.bitmask, features.logit_bias, features.penalties,
                     name_of(features.logprobs), name_of(features.output), name_of(features.rule),
                     name_of(features.draft), name_of(spec.draft_dtype()));
}

}  // namespace

std::vector<std::string> default_options() {
  return {"--std=c++17", "--device-as-default-execution-space", "--fmad=false"};
}

Recipe::Recipe(Spec spec, int arch, const Ingredients& ingredients)
    : spec_(std::move(spec)),
      arch_(arch),
      files_(ingredients.sources),
      options_(ingredients.options) {
  const std::string main_file = fmt::format("{}.cu", name_of(spec_.op));
  std::ranges::stable_partition(files_, [&](const auto& file) { return file.name == main_file; });
  // The template stands for the generated file, whose values the spec gives. Modules that differ
  // only in their spec then record the same source.
  std::vector<std::string_view> parts{kConfigTemplate};
  for (const auto& file : files_) parts.insert(parts.end(), {file.name, file.text});
  source_digest_ = cache::Digest::of_parts(parts);
  files_.push_back({"config.hpp", config_of(spec_)});
}

cache::Address Recipe::address(int compiler_version) const {
  return {family(),
          cache::Digest::of_parts({one_line(description(compiler_version)), files_.back().text})};
}

cache::Digest Recipe::family() const {
  nlohmann::ordered_json fields = to_json(spec_);
  if (spec_.op != Op::topk) fields.erase("k");
  return cache::Digest::of_parts({one_line(fields), arch_name(arch_)});
}

std::optional<Relative> Recipe::compare(std::string_view description) const {
  try {
    const Json entry = parse_json(description);
    return Relative{entry.at("spec").at("k").get<u32>(), entry.at("nvrtc").get<int>(),
                    entry.at("source") == source_digest_.hex(),
                    entry.at("options") == Json(options_)};
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

nlohmann::ordered_json Recipe::description(int compiler_version) const {
  return {{"spec", to_json(spec_)},
          {"arch", arch_name(arch_)},
          {"source", source_digest_.hex()},
          {"options", options_},
          {"nvrtc", compiler_version}};
}

std::string Recipe::compile(const driver::Nvrtc& compiler) const {
  return compiler.compile(files_, options_, arch_);
}

}  // namespace srt::jit
