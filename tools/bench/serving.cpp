// The work that stands for a server's traffic, on recorded rows.
#include <fmt/format.h>

#include "tools/bench/work.hpp"

namespace srt::bench {
namespace {

void add_cuts(std::vector<Work>& work) {
  const Bar bar{{2, 10}, {1.25, 5}};
  work.insert(work.end(), {{"greedy", kSmall, {{.temperature = 0}}},
                           {"top-k-64", kSmall, {{.top_k = 64}}},
                           {"top-k-50-p", kSmall, {kUsual}},
                           {"top-p", bar, {kTopP}},
                           {"top-p-0.99", bar, {{.top_p = 0.99F}}},
                           {"top-p-hot", bar, {{.temperature = 1.5F, .top_p = 0.95F}}},
                           {"top-p-one-flat", bar, {kTopP}, "hf", Rows::one_flat},
                           {"top-p-flat", {{3, 14}, {2, 7}}, {kTopP}, "hf", Rows::flat}});
  const List history{.length = 8192, .ids = Ids::zipf, .buffer = 32768};
  work.push_back({.name = "unused-features",
                  .bar = {{2.5, 12}, {1.25, 6}},
                  .parameters = {kTopP},
                  .extras = {.mask = Mask::unused,
                             .bias = {.buffer = 1024},
                             .prompt = history,
                             .output = history,
                             .penalties_by_row = true},
                  .every_feature = true});
}

void add_edits(std::vector<Work>& work) {
  const auto add = [&](std::string name, Extras extras) {
    work.push_back({.name = std::move(name),
                    .bar = {{2, 20}, {1.25, 8}},
                    .parameters = {{.top_k = 20}},
                    .extras = extras});
  };
  for (const auto& [name, output] : {std::pair{"8k", List{8192, Ids::zipf}},
                                     {"32k", {32768, Ids::zipf}},
                                     {"128k", {131072, Ids::zipf}},
                                     {"500-of-128k", {500, Ids::zipf, 131072}}}) {
    add(fmt::format("presence-{}", name), {.output = output, .presence = 1.5F});
    add(fmt::format("frequency-{}", name), {.output = output, .frequency = 0.2F});
  }
  add("frequency-counts", {.output = {32768, Ids::zipf}, .dense = true, .frequency = 0.2F});
  // A request gives its bias as a map, so no id repeats. The search has lists in which they do.
  for (const std::int32_t biases : {1024, 4096, 20000})
    add(fmt::format("bias-{}", biases), {.bias = {biases, Ids::distinct}});
}

void add_other_outputs(std::vector<Work>& work) {
  work.insert(
      work.end(),
      {{.name = "logprob",
        .bar = {{2.2, 10}, {1.25, 5}},
        .parameters = {Parameters{}},
        .logprobs = 0},
       {.name = "score",
        .bar = {{2.2, 10}, {1.25, 5}},
        .parameters = {Parameters{}},
        .op = Op::score,
        .logprobs = 0,
        .entropy = true},
       {.name = "top-p-kept", .bar = {{3, 16}, {1.5, 8}}, .parameters = {kTopP}, .kept = 256},
       {.name = "top-p-logprobs",
        .bar = {{3, 16}, {1.5, 8}},
        .parameters = {kTopP},
        .logprobs = 20},
       {.name = "verify-chain",
        .bar = kVerifying,
        .parameters = {kTopP},
        .op = Op::verify,
        .drafts = 3,
        .batches = {1, 2, 16, 64}},
       {.name = "verify-tree",
        .bar = kVerifying,
        .parameters = {kTopP},
        .op = Op::verify,
        .rule = Rule::target_only,
        .drafts = 31,
        .tree = true,
        .batches = {1, 2, 8}}});
}

}  // namespace

std::vector<Work> serving_work() {
  std::vector<Work> work;
  add_cuts(work);
  add_edits(work);
  add_other_outputs(work);
  const Bar off_grid{kSmall.must.times(1.25), kSmall.must};
  const std::vector<std::int64_t> odd{3, 33, 133, 1024};
  work.push_back({.name = "odd-batches", .bar = off_grid, .parameters = {kUsual}, .batches = odd});
  work.push_back({.name = "packed",
                  .bar = off_grid,
                  .parameters = {kUsual},
                  .vocabs = {50257},
                  .batches = odd});
  return on_recorded_rows("serving", std::move(work));
}

}  // namespace srt::bench
