// The work that has extra stages, or reads the history in order, on recorded rows.
#include <fmt/format.h>

#include "tools/bench/work.hpp"

namespace srt::bench {
namespace {

using Args = sampling_rt_sample_args;
using AddStages = void (*)(Args&);

/// Each at a value that its authors suggest.
const std::vector<std::pair<const char*, AddStages>> kStages{
    {"top-n-sigma", [](Args& args) { args.top_n_sigma = 1; }},
    {"typical", [](Args& args) { args.typical_p = 0.9F; }},
    {"epsilon", [](Args& args) { args.epsilon_cutoff = 3e-4F; }},
    {"eta", [](Args& args) { args.eta_cutoff = 6e-4F; }},
    {"xtc", [](Args& args) { args.xtc_probability = 0.5F; }},
    {"dynatemp", [](Args& args) { args.dynatemp_range = 0.5F; }}};

void add_history_work(std::vector<Work>& work) {
  const auto add = [&](std::string name, Extras extras, AddStages add_stages) {
    work.push_back({.name = std::move(name),
                    .bar = {{2, 20}, {1.25, 8}},
                    .parameters = {{.top_k = 20}},
                    .extras = extras,
                    .add_stages = add_stages});
  };
  const auto text = [](std::int32_t length) {
    return Extras{.output = {length, Ids::zipf, length}, .reads_output = true};
  };
  for (const std::int32_t length : {8192, 32768, 131072}) {
    add(fmt::format("dry-{}k", length / 1024), text(length),
        [](Args& args) { args.dry_multiplier = 0.8F; });
  }
  add("ngram-32k", text(32768), [](Args& args) { args.no_repeat_ngram_size = 3; });
  // R counts the whole list, so this one is no longer than a short reply.
  add("window-64", {.output = {500, Ids::zipf, 500}, .repetition = 1.1F},
      [](Args& args) { args.penalty_last_n = 64; });
}

}  // namespace

std::vector<Work> stage_work() {
  const Bar behind_top_k{{1.15, 9}, {1.05, 6}};
  constexpr Parameters kLlamaDefaults{0.8F, 40, 0.95F, 0.05F};
  std::vector<Work> work;
  const auto add_behind_top_k = [&](const char* name, AddStages add_stages) {
    work.push_back({.name = fmt::format("top-k-{}", name),
                    .bar = behind_top_k,
                    .parameters = {kLlamaDefaults},
                    .chain = "llamacpp",
                    .add_stages = add_stages});
  };
  for (const auto& [name, add_stages] : kStages) {
    add_behind_top_k(name, add_stages);
    work.push_back({.name = name,
                    .bar = {{3, 16}, {1.5, 8}},
                    .parameters = {Parameters{}},
                    .chain = "llamacpp",
                    .add_stages = add_stages});
  }
  add_behind_top_k("min-keep", [](Args& args) { args.min_keep = 4; });
  add_history_work(work);
  return on_recorded_rows("stages", std::move(work));
}

}  // namespace srt::bench
