// sampling-rt-bench: times the kernels against one read of their input.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/error.hpp"
#include "common/text.hpp"
#include "tools/bench/grid.hpp"
#include "tools/common/program.hpp"

namespace srt::bench {
namespace {

struct Options {
  Grid grid;
  int device = 0;
  std::string json_path;
  std::string disk_hit_cache;
};

nlohmann::ordered_json measure(const Options& options, const driver::Device& device) {
  const Grid& grid = options.grid;
  const bool samples = !grid.chosen_sampling().empty();
  const bool selects = grid.has(Op::topk) && !grid.chosen_selection().empty() &&
                       grid.logits.empty() && grid.search == 0;
  if (!samples && !selects) fail(Fault::invalid_argument, "the flags leave nothing to time");
  if (!grid.inputs_folder.empty() && std::ranges::any_of(grid.chosen_sampling(), &Work::add_stages))
    fail(Fault::invalid_argument, "--save-inputs has no form for the work of stages/");
  if (!selects && !grid.ks.empty()) fail(Fault::invalid_argument, "--k is only for topk");

  const Timer timer(device);
  std::vector<Result> results;
  if (samples) results = time_sampling(grid, device, timer);
  if (selects) std::ranges::move(time_selection(grid, timer), std::back_inserter(results));
  std::ranges::stable_sort(results, {}, [](const Result& result) {
    return std::tie(result.op, result.work, result.dtype);
  });
  return summarize(results, samples && !grid.kernels_only
                                ? measure_host_costs(timer, options.device)
                                : std::vector<Cost>{});
}

void declare(CLI::App& app, Options& options) {
  Grid& grid = options.grid;
  std::vector<std::string> names;
  for (const Work& work : all_work()) names.push_back(work.name);
  for (const SelectionWork& work : all_selection_work()) names.push_back(work.name);
  const auto list = [&](const char* name, auto& values, const char* description) {
    return app.add_option(name, values, description)->delimiter(',');
  };
  auto* ops = list("--op", grid.ops, "Default: all")->check(CLI::IsMember(grid.ops));
  auto* work = list("--work", grid.work, "What to time (default: all but serving/ and stages/)")
                   ->check(CLI::IsMember(names));
  list("--dtype", grid.dtypes, "f32, f16 or bf16");
  list("--vocab", grid.vocabs, "Lengths of a row")->check(CLI::Range(1, 1 << 22));
  list("--batch", grid.batches, "Rows in a call")->check(CLI::Range(1, 65536));
  list("--k", grid.ks, "How many topk selects");
  auto* logits = app.add_option("--logits", grid.logits,
                                "Sample these recorded logits, widened to each vocab");
  auto* serving =
      app.add_flag("--serving", grid.serving, "Time a server's traffic, on the recording")
          ->needs(logits)
          ->excludes(work);
  auto* stages = app.add_flag("--stages", grid.stages, "Time the extra stages, on the recording")
                     ->needs(logits)
                     ->excludes(work);
  auto* version = app.add_option("--draw-version", grid.draw_version,
                                 "Default: 2 for serving/ and stages/, and else 1")
                      ->check(CLI::IsMember({1, 2}));
  auto* temperature = app.add_option("--temperature", grid.temperature,
                                     "For the recording; greedy rows stay greedy")
                          ->needs(logits)
                          ->check(CLI::Range(0.001, 1000.0));
  auto* save =
      app.add_option("--save-inputs", grid.inputs_folder, "Write the cells' inputs to this folder");
  app.add_option("--blocks-per-row", grid.launch.blocks_per_row, "Force a launch plan");
  auto* search = app.add_option("--search", grid.search,
                                "Time this many random requests, and list the slowest")
                     ->check(CLI::Range(1, 100000))
                     ->excludes(ops, work, serving, stages, version, temperature, save);
  app.add_option("--seed", grid.search_seed, "For the search (default 0)")->needs(search);
  auto* early =
      app.add_flag("--early-launch", grid.launch.early, "Let each call overlap the one before it");
  app.add_flag("--ordinary-launch")
      ->description("Start each call after the one before it has ended (the default)")
      ->excludes(early);
  app.add_option("--device", options.device, "A GPU's ordinal")->check(CLI::Range(0, 1023));
  app.add_flag("--kernels-only", grid.kernels_only,
               "Leave out the host costs and the non-deterministic kernels");
  app.add_option("--json", options.json_path, "Also write the results to this file, as JSON");
  app.add_option("--time-disk-hit", options.disk_hit_cache)->group("");
}

int run(const Options& options) {
  const auto context = driver::Context::primary(options.device);
  SRT_CUDA(cuCtxSetCurrent, context.handle());
  if (!options.disk_hit_cache.empty()) {
    fmt::print("{}\n", time_disk_hit(options.disk_hit_cache));
    return 0;
  }
  std::ofstream json;
  if (!options.json_path.empty()) json.open(options.json_path);
  if (!json) fail(Fault::invalid_argument, "cannot write {}", in_quotes(options.json_path));

  nlohmann::ordered_json summary{
      {"card", context.device().name},
      {"logits", options.grid.logits.empty() ? "model-like" : options.grid.logits},
      {"launch", options.grid.launch.early ? "early" : "ordinary"}};
  if (options.grid.temperature) summary["temperature"] = *options.grid.temperature;
  summary.update(measure(options, context.device()));
  fmt::print("{}\n\n{}", context.device().name, as_tables(summary));
  if (json.is_open() && !(json << one_line(summary) << '\n' << std::flush)) {
    fail(Fault::io_failed, "cannot write {}", in_quotes(options.json_path));
  }
  return summary["met"].get<bool>() ? 0 : tools::kExitFailed;
}

}  // namespace
}  // namespace srt::bench

int main(int argc, char** argv) {
  return srt::tools::exit_status_of("sampling-rt-bench", [&] {
    CLI::App app("Times each operation against one read of its input. Exits 1 if a line is missed.",
                 "sampling-rt-bench");
    srt::bench::Options options;
    srt::bench::declare(app, options);
    const std::optional<int> status = srt::tools::parse(app, argc, argv);
    return status ? *status : srt::bench::run(options);
  });
}
