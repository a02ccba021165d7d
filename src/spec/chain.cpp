#include "spec/chain.hpp"

#include <fmt/ranges.h>

#include <array>
#include <vector>

#include "common/error.hpp"
#include "common/text.hpp"
#include "spec/extra_stages.hpp"

namespace srt {
namespace {

using enum Stage;

static_assert(kStageNames[kStageCount - 1] != nullptr, "Each stage needs a name");

/// Neighbours that may swap places without changing what a chain keeps. No other pair may.
constexpr auto kCommuting =
    std::to_array<std::pair<Stage, Stage>>({{temperature, top_k}, {top_k, min_p}});

struct Preset {
  std::string_view name;
  Chain order;  ///< Of every stage that it has a place for.

  /// With its plain stages, and the extra ones that `wanted` has.
  [[nodiscard]] Chain with_extras_of(const Chain& wanted) const {
    Chain chain{};
    for (const Stage stage : order) {
      if (!is_extra(stage) || wanted.has(stage)) chain.stages[chain.size++] = stage;
    }
    return chain;
  }
};

constexpr auto kPresets = std::to_array<Preset>({
    {"hf", kHfOrder},
    {"vllm", {4, {temperature, min_p, top_k, top_p}}},
    {"joint", {4, {temperature, top_p, top_k, min_p}}},
    {"llamacpp", kLlamaCppOrder},
    {"mlx", {4, {top_p, min_p, top_k, temperature}}},
});

bool commute(Stage one, Stage other) {
  return std::ranges::count(kCommuting, std::pair{std::min(one, other), std::max(one, other)}) != 0;
}

/// The first in dictionary order of the chains that swaps of commuting neighbours can reach.
Chain sorted(Chain chain) {
  Stage* const end = chain.stages + chain.size;
  for (Stage* place = chain.stages; place != end; ++place) {
    Stage* smallest = place;
    for (Stage* stage = place; stage != end; ++stage) {
      const auto can_pass = [&](Stage earlier) { return commute(earlier, *stage); };
      if (*stage < *smallest && std::all_of(place, stage, can_pass)) smallest = stage;
    }
    std::rotate(place, smallest, smallest + 1);
  }
  return chain;
}

[[noreturn]] void reject_chain(std::string_view text) {
  std::vector<std::string_view> presets;
  for (const Preset& preset : kPresets) presets.push_back(preset.name);
  reject("chain", in_quotes(text),
         fmt::format("a preset ({}) or stages separated by commas ({})", fmt::join(presets, ", "),
                     fmt::join(kStageNames, ", ")));
}

}  // namespace

std::string_view name_of(Stage stage) { return kStageNames[static_cast<std::size_t>(stage)]; }

Chain chain_as_given(std::string_view text) {
  std::string spelled = lower_case(trimmed(text));
  for (const Preset& preset : kPresets) {
    if (spelled == preset.name) return preset.with_extras_of({});
  }
  std::ranges::replace(spelled, '-', '_');
  Chain chain{};
  for (const std::string& word : split(spelled, ',')) {
    const auto* const name = std::ranges::find(kStageNames, word);
    if (name == std::end(kStageNames)) reject_chain(text);
    const auto stage = static_cast<Stage>(name - std::begin(kStageNames));
    if (chain.has(stage))
      reject("chain", in_quotes(text), fmt::format("one that has {} only once", word));
    chain.stages[chain.size++] = stage;
  }
  if (chain.has(dynatemp) && !chain.before(dynatemp, temperature)) {
    reject("chain", in_quotes(text),
           "one that has temperature after dynatemp, which chooses the value that it applies");
  }
  return chain;
}

Chain canonical(Chain chain) {
  chain = sorted(chain);
  for (const Preset& preset : kPresets) {
    if (const Chain own = preset.with_extras_of(chain); sorted(own) == chain) return own;
  }
  return chain;
}

Chain with_stage(const Chain& chain, Stage stage) {
  if (chain.has(stage)) return chain;
  Chain wanted = chain;
  wanted.stages[wanted.size++] = stage;
  for (const Preset& preset : kPresets) {
    if (preset.order.has(stage) && preset.with_extras_of(chain) == chain)
      return preset.with_extras_of(wanted);
  }
  fail(Fault::invalid_argument,
       "{} is on, but the chain \"{}\" has no such stage. Use the preset hf or llamacpp, or list "
       "it among the stages",
       name_of(stage), name_of(chain));
}

std::string name_of(const Chain& chain) {
  for (const Preset& preset : kPresets) {
    if (preset.with_extras_of(chain) == chain) return std::string(preset.name);
  }
  std::vector<std::string_view> names;
  for (const Stage stage : chain) names.push_back(name_of(stage));
  return fmt::format("{}", fmt::join(names, ","));
}

}  // namespace srt
