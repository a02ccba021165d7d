#include "spec/chain.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "common/error.hpp"
#include "common/text.hpp"

namespace srt {
namespace {

using Stages = std::vector<Stage>;

constexpr std::array<std::string_view, 4> kStageNames{"temperature", "top_k", "top_p", "min_p"};

struct Preset {
  std::string_view name;
  std::array<Stage, 4> stages;
};

using enum Stage;
constexpr std::array<Preset, 5> kPresets{{
    {"hf", {temperature, top_k, top_p, min_p}},
    {"vllm", {temperature, min_p, top_k, top_p}},
    {"joint", {temperature, top_p, top_k, min_p}},
    {"llamacpp", {top_k, top_p, min_p, temperature}},
    {"mlx", {top_p, min_p, top_k, temperature}},
}};

ChainOrder order_of(const Stages& stages) {
  const auto before = [&](Stage first, Stage second) {
    const auto later = std::ranges::find(stages, second);
    return later != stages.end() && std::ranges::find(stages, first) < later;
  };
  return {before(top_k, top_p), before(min_p, top_p), before(temperature, top_p),
          before(temperature, min_p)};
}

auto meaning_of(const Stages& stages) {
  const auto [a, b, c, d] = order_of(stages);
  return std::tuple{stages.size(), a, b, c, d};
}

Stages parse(std::string_view text) {
  std::string spelled = lower_case(text);
  std::ranges::replace(spelled, '-', '_');
  const std::vector<std::string> words = split(spelled, ',');
  for (const Preset& preset : kPresets) {
    if (words.size() == 1 && words[0] == preset.name) {
      return {preset.stages.begin(), preset.stages.end()};
    }
  }
  Stages stages;
  for (const std::string& word : words) {
    const auto* const name = std::ranges::find(kStageNames, word);
    if (name == kStageNames.end()) {
      reject("chain", in_quotes(text),
             "a preset (hf, vllm, joint, llamacpp, mlx) or stages separated by commas "
             "(temperature, top_k, top_p, min_p)");
    }
    const auto stage = static_cast<Stage>(name - kStageNames.begin());
    if (std::ranges::count(stages, stage) != 0) {
      reject("chain", in_quotes(text), fmt::format("one that has {} only once", word));
    }
    stages.push_back(stage);
  }
  return stages;
}

Stages canonical(Stages stages) {
  const auto meaning = meaning_of(stages);
  for (const Preset& preset : kPresets) {
    Stages candidate(preset.stages.begin(), preset.stages.end());
    if (meaning_of(candidate) == meaning) return candidate;
  }
  std::ranges::sort(stages);
  while (meaning_of(stages) != meaning) std::ranges::next_permutation(stages);
  return stages;
}

}  // namespace

std::string_view name_of(Stage stage) { return kStageNames.at(static_cast<std::size_t>(stage)); }

Chain::Chain(std::string_view text) : stages_(canonical(parse(text))) {}

bool Chain::has(Stage stage) const { return std::ranges::find(stages_, stage) != stages_.end(); }

ChainOrder Chain::order() const { return order_of(stages_); }

std::string Chain::name() const {
  for (const Preset& preset : kPresets) {
    if (std::ranges::equal(preset.stages, stages_)) return std::string(preset.name);
  }
  std::vector<std::string_view> names;
  std::ranges::transform(stages_, std::back_inserter(names), name_of);
  return fmt::format("{}", fmt::join(names, ","));
}

}  // namespace srt
