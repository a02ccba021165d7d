#include "tools/bench/work.hpp"

#include <algorithm>

namespace srt::bench {

std::int32_t Work::largest_top_k() const {
  return std::ranges::max(parameters, {}, &Parameters::top_k).top_k;
}

std::vector<Work> all_work() {
  const Bar small{{1.15, 6}, {1.05, 3}};
  const Bar wide{{2, 12}, {1.25, 5}};
  const Bar hostile{{6, 40}, {3, 15}};
  const Parameters greedy{.temperature = 0};
  const Parameters usual{.top_k = 50, .top_p = 0.9F};
  const Parameters top_p{.top_p = 0.95F};
  const Parameters min_p{.min_p = 0.05F};
  const Parameters temperature{.temperature = 0.8F};
  const Parameters large_k{.top_k = 1024};

  std::vector<Work> work{
      {"greedy", small, {greedy}},
      {"top-k-64", small, {{.top_k = 64}}},
      {"top-k-50-p", small, {usual}},
      {"per-row-k-p", small, {usual, {0.7F, 20, 0.8F}, {1.2F, 64, 0.95F}, {0.6F, 40}, {1, 5}}},
  };
  const std::vector<Work> wide_work{
      {"top-p", wide, {top_p}},
      {"min-p", wide, {min_p}},
      {"temperature", wide, {temperature}},
      {"top-k-1024", wide, {large_k}},
      {"joint", wide, {usual}, "joint"},
      {"mixed", wide, {greedy, usual, top_p, min_p, temperature, large_k}},
  };
  work.insert(work.end(), wide_work.begin(), wide_work.end());
  for (const auto& [name, rows] :
       {std::pair{"flat/", Rows::flat}, {"equal/", Rows::equal}, {"sorted/", Rows::sorted}}) {
    for (const Work& base : wide_work) {
      work.push_back({name + base.name, hostile, base.parameters, base.chain, rows});
    }
  }
  const Bar filtering{{1.6, 14}, {1.2, 6}};
  const Bar verifying{{2, 25}, {1.25, 10}};
  work.insert(
      work.end(),
      {
          {.name = "request",
           .bar = {{1.4, 10}, {1.15, 5}},
           .parameters = {{.top_k = 50}},
           .prepared = true},
          {.name = "request-logprobs",
           .bar = {{2, 16}, {1.25, 7}},
           .parameters = {{.top_k = 50}},
           .prepared = true,
           .top_logprobs = 5},
          {.name = "filter-softmax",
           .bar = filtering,
           .parameters = {temperature},
           .op = Op::filter},
          {.name = "filter-top-k-p", .bar = filtering, .parameters = {usual}, .op = Op::filter},
          {.name = "filter-top-p", .bar = filtering, .parameters = {top_p}, .op = Op::filter},
          {.name = "verify-rejection", .bar = verifying, .parameters = {top_p}, .op = Op::verify},
          {.name = "verify-weights",
           .bar = verifying,
           .parameters = {top_p},
           .op = Op::verify,
           .sums_drafts = true},
          {.name = "verify-match",
           .bar = verifying,
           .parameters = {top_p},
           .op = Op::verify,
           .rule = Rule::match},
      });
  return work;
}

Work at_temperature(Work work, float temperature) {
  for (Parameters& row : work.parameters) {
    if (row.temperature != 0) row.temperature = temperature;
  }
  return work;
}

Bar SelectionWork::bar(std::int64_t columns) const {
  const Bar usual = columns <= 32768 ? Bar{{1.3, 8}, {1.1, 4}} : Bar{{1.3, 12}, {1.1, 6}};
  if (scores == Scores::normal) return usual;
  return {usual.must.times(3), usual.goal.times(1.5)};
}

std::vector<SelectionWork> all_selection_work() {
  return {{"select", Scores::normal},
          {"rounded/select", Scores::rounded},
          {"equal/select", Scores::equal},
          {"plateaus/select", Scores::plateaus},
          {"sorted/select", Scores::sorted},
          {"clustered/select", Scores::clustered},
          {"periodic/select", Scores::periodic},
          {"masked/select", Scores::masked}};
}

}  // namespace srt::bench
