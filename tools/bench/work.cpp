#include "tools/bench/work.hpp"

#include <algorithm>
#include <array>

namespace srt::bench {

const char* name_of(Rows rows) {
  return std::array{"model", "flat", "equal", "sorted", "one-flat"}.at(
      static_cast<std::size_t>(rows));
}

UsedWords Extras::used_words(std::int64_t vocab) const {
  const std::int64_t bits = (vocab + 31) / 32;
  UsedWords used{.mask = mask == Mask::half ? bits : 0, .bias = bias.length};
  if (repetition != 1) used.prompt = dense ? bits : prompt.length;
  if (has_penalties() || reads_output) used.output = dense ? vocab : output.length;
  return used;
}

std::size_t Extras::used_bytes(std::int64_t vocab) const {
  const UsedWords used = used_words(vocab);
  return 4 * static_cast<std::size_t>(used.mask + 2 * used.bias + used.prompt + used.output);
}

std::int32_t Work::largest_top_k() const {
  return std::ranges::max(parameters, {}, &Parameters::top_k).top_k;
}

std::vector<Work> on_recorded_rows(const std::string& group, std::vector<Work> work) {
  for (Work& one : work) {
    one.name = group + "/" + one.name;
    one.recorded = true;
    one.draw_version = 2;
  }
  return work;
}

std::vector<Work> all_work() {
  const Bar wide{{2, 12}, {1.25, 5}};
  const Bar hostile{{6, 40}, {3, 15}};
  const Parameters greedy{.temperature = 0};
  const Parameters min_p{.min_p = 0.05F};
  const Parameters temperature{.temperature = 0.8F};
  const Parameters large_k{.top_k = 1024};

  std::vector<Work> work{
      {"greedy", kSmall, {greedy}},
      {"top-k-64", kSmall, {{.top_k = 64}}},
      {"top-k-50-p", kSmall, {kUsual}},
      {"per-row-k-p", kSmall, {kUsual, {0.7F, 20, 0.8F}, {1.2F, 64, 0.95F}, {0.6F, 40}, {1, 5}}},
  };
  const std::vector<Work> wide_work{
      {"top-p", wide, {kTopP}},
      {"min-p", wide, {min_p}},
      {"temperature", wide, {temperature}},
      {"top-k-1024", wide, {large_k}},
      {"joint", wide, {kUsual}, "joint"},
      {"mixed", wide, {greedy, kUsual, kTopP, min_p, temperature, large_k}},
  };
  work.insert(work.end(), wide_work.begin(), wide_work.end());
  for (const auto& [name, rows] :
       {std::pair{"flat/", Rows::flat}, {"equal/", Rows::equal}, {"sorted/", Rows::sorted}}) {
    for (const Work& base : wide_work) {
      work.push_back({name + base.name, hostile, base.parameters, base.chain, rows});
    }
  }
  const Extras request{.mask = Mask::half,
                       .bias = {64},
                       .prompt = {1024},
                       .output = {1024, Ids::favoured},
                       .repetition = 1.1F,
                       .frequency = 0.2F,
                       .presence = 0.3F};
  const Bar filtering{{1.6, 14}, {1.2, 6}};
  work.insert(
      work.end(),
      {
          {.name = "request",
           .bar = {{1.4, 10}, {1.15, 5}},
           .parameters = {{.top_k = 50}},
           .extras = request},
          {.name = "request-logprobs",
           .bar = {{2, 16}, {1.25, 7}},
           .parameters = {{.top_k = 50}},
           .extras = request,
           .logprobs = 5},
          {.name = "filter-softmax",
           .bar = filtering,
           .parameters = {temperature},
           .op = Op::filter},
          {.name = "filter-top-k-p", .bar = filtering, .parameters = {kUsual}, .op = Op::filter},
          {.name = "filter-top-p", .bar = filtering, .parameters = {kTopP}, .op = Op::filter},
          {.name = "verify-rejection", .bar = kVerifying, .parameters = {kTopP}, .op = Op::verify},
          {.name = "verify-weights",
           .bar = kVerifying,
           .parameters = {kTopP},
           .op = Op::verify,
           .sums_drafts = true},
          {.name = "verify-match",
           .bar = kVerifying,
           .parameters = {kTopP},
           .op = Op::verify,
           .rule = Rule::match},
      });
  std::ranges::move(serving_work(), std::back_inserter(work));
  std::ranges::move(stage_work(), std::back_inserter(work));
  return work;
}

Work at_temperature(Work work, float temperature) {
  for (Parameters& row : work.parameters) {
    if (row.temperature != 0) row.temperature = temperature;
  }
  return work;
}

Bar SelectionWork::bar(std::int64_t length) const {
  const Bar usual = length <= 1024    ? Bar{{2, 8}, {1.25, 4}, true}
                    : length <= 32768 ? Bar{{1.3, 8}, {1.1, 4}}
                                      : Bar{{1.3, 12}, {1.1, 6}};
  if (scores == Scores::normal) return usual;
  return {usual.must.times(3), usual.goal.times(1.5)};
}

std::vector<SelectionWork> all_selection_work() {
  return {{"select", Scores::normal},
          {"short/select", Scores::normal, {"f32", "bf16"}, {256, 512, 1024}, {4096}, {8, 32}},
          {"rounded/select", Scores::rounded},
          {"equal/select", Scores::equal},
          {"plateaus/select", Scores::plateaus},
          {"sorted/select", Scores::sorted},
          {"clustered/select", Scores::clustered},
          {"periodic/select", Scores::periodic},
          {"masked/select", Scores::masked}};
}

}  // namespace srt::bench
