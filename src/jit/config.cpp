#include "jit/config.hpp"

#include <fmt/ranges.h>

#include "common/text.hpp"
#include "spec/fields.hpp"

namespace srt::jit {
namespace {

std::string constant_for(std::string_view field) {
  std::string name = "k";
  for (const std::string& word : split(field, '_'))
    name += upper_case(word.substr(0, 1)) + word.substr(1);
  return name;
}

std::string literal(bool value) { return fmt::format("{}", value); }
std::string literal(u32 value) { return fmt::format("{}U", value); }

template <HasChoices Enum>
std::string literal(Enum value) {
  return fmt::format("{}::{}", choices_of(value).type, name_of(value));
}

std::string literal(const std::optional<Dtype>& dtype) {
  return literal(dtype.value_or(Dtype::f32));
}

std::string literal(const Chain& chain) {
  std::vector<std::string> stages;
  for (const Stage stage : chain) stages.push_back(fmt::format("Stage::{}", name_of(stage)));
  return fmt::format("Chain{{{}, {{{}}}}}", chain.size, fmt::join(stages, ", "));
}

}  // namespace

std::string config_of(const Spec& spec) {
  std::string text = R"(#pragma once
#include "core/chain.hpp"
#include "core/options.hpp"
namespace srt {
struct Config {
)";
  for_each_row(kSpecFields, [&](const auto& field) {
    text += fmt::format("  static constexpr auto {} = {};\n", constant_for(field.name),
                        literal(field.of(spec)));
  });
  return text + "};\n}\n";
}

}  // namespace srt::jit
