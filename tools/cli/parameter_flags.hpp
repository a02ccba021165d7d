// The parameters that are flags of `sample` and `audit`, and what each needs beside it.
#pragma once

#include <fmt/ranges.h>

#include <set>

#include "common/error.hpp"
#include "ops/inputs.hpp"
#include "tools/cli/commands.hpp"

namespace srt::cli {

inline std::string dashed(std::string name) {
  std::ranges::replace(name, '_', '-');
  return name;
}

/// Calls visit(input) for each parameter of the tables that is a flag.
template <class Visit>
void for_each_parameter_flag(Visit visit) {
  for_each_row(std::tuple_cat(ops::kStageInputs, ops::kExtraStageInputs, ops::kPreparationInputs,
                              ops::kHistoryInputs),
               [&]<class Input>(const Input& input) {
                 if constexpr (!ops::IsList<Input>) visit(input);
               });
}

/// Refuses a flag that is on, but would have no effect without another.
inline void refuse_idle_flags(const SampleCommand& command) {
  using Names = std::vector<std::string>;
  std::set<std::string> on;
  if (command.history) on.insert("history");
  if (!command.dry_breakers.empty()) on.insert("dry_breakers");
  for_each_parameter_flag([&](const auto& input) {
    if (!ops::is_off(input, command.parameters.*input.scalar)) on.insert(input.name);
  });
  if (command.parameters.top_k < 0) on.erase("top_k");
  const auto require = [&](const std::string& name, Names one_of) {
    const auto is_on = [&](const std::string& other) { return on.contains(other); };
    if (!is_on(name) || std::ranges::any_of(one_of, is_on)) return;
    std::ranges::transform(one_of, one_of.begin(), dashed);
    fail(Fault::invalid_argument, "--{} has no effect without {}--{}", dashed(name),
         one_of.size() > 1 ? "one of " : "", fmt::join(one_of, ", --"));
  };

  for_each_parameter_flag([&](const auto& input) {
    // Of the lists that Python has, the command line has only the output.
    if (const char* need = input.rules.needs[0]; need != nullptr)
      require(input.name, {need == std::string_view("output_tokens") ? "history" : need});
  });
  Names readers{"repetition_penalty", "frequency_penalty", "presence_penalty"};
  require("penalty_last_n", readers);
  readers.insert(readers.end(), {"dry_multiplier", "no_repeat_ngram_size"});
  require("history", readers);
  require("dry_breakers", {"dry_multiplier"});
  Names filters;
  ops::for_each_stage_switch([&](const auto& input) { filters.emplace_back(input.name); });
  std::erase(filters, "temperature");
  std::erase(filters, "dynatemp_range");
  require("min_keep", filters);
}

}  // namespace srt::cli
