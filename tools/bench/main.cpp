// sampling-rt-bench: times the kernels against one read of their input.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "common/error.hpp"
#include "common/parallel.hpp"
#include "common/text.hpp"
#include "tools/bench/cell.hpp"
#include "tools/bench/report.hpp"
#include "tools/common/program.hpp"

namespace srt::bench {
namespace {

struct Options {
  std::vector<std::string> work;
  std::vector<std::string> dtypes{"f32", "bf16"};
  std::vector<std::int64_t> vocabs{32000, 151936, 262144};
  std::vector<std::int64_t> batches{1, 8, 64, 256};
  std::string logits;
  std::int64_t blocks_per_row = 0;
  int device = 0;
  bool kernels_only = false;
  std::string json_path;
  std::string disk_hit_cache;
};

std::vector<Work> chosen_work(const std::vector<std::string>& names) {
  std::vector<Work> work = all_work();
  if (!names.empty())
    std::erase_if(work, [&](const Work& one) { return std::ranges::count(names, one.name) == 0; });
  return work;
}

class Benchmark {
 public:
  Benchmark(const Options& options, const driver::Device& device)
      : options_(options), work_(chosen_work(options.work)), arch_(device.arch), timer_(device) {}

  nlohmann::ordered_json run() {
    if (options_.logits.empty()) {
      prewarm(options_.vocabs);
      for (const std::int64_t vocab : options_.vocabs) run_on(model_like_rows(vocab), vocab);
    } else {
      const tools::Logits recorded = tools::Logits::read(options_.logits);
      if (recorded.rows == 0)
        fail(Fault::invalid_argument, "{} has no rows", in_quotes(options_.logits));
      prewarm({recorded.vocab});
      run_on(recorded.values(), recorded.vocab);
    }
    std::ranges::stable_sort(
        results_, {}, [](const Result& result) { return std::pair{result.work, result.dtype}; });
    return summarize(results_, options_.kernels_only ? std::vector<Cost>{}
                                                     : measure_host_costs(timer_, options_.device));
  }

 private:
  /// Hostile rows are left out, since their time hides what determinism costs.
  [[nodiscard]] bool compares_modes(const Work& work) const {
    return !options_.kernels_only && work.rows == Rows::model;
  }

  void prewarm(const std::vector<std::int64_t>& vocabs) {
    std::map<std::string, sampling_rt::Spec> distinct;
    for (const Work& work : work_) {
      for (const std::string& dtype : options_.dtypes) {
        for (const std::int64_t vocab : vocabs) {
          for (const bool deterministic : {true, !compares_modes(work)}) {
            const sampling_rt::Spec spec = spec_for(work, parse_dtype(dtype), vocab, deterministic);
            distinct.emplace(spec.to_json(), spec);
          }
        }
      }
    }
    const std::vector<std::pair<std::string, sampling_rt::Spec>> specs(distinct.begin(),
                                                                       distinct.end());
    parallel_for(specs.size(),
                 [&](std::size_t i) { runtime_.prewarm(specs[i].second, arch_name(arch_)); });
  }

  void run_on(const std::vector<float>& model, std::int64_t vocab) {
    std::set<Rows> kinds;
    for (const Work& work : work_) kinds.insert(work.rows);
    for (const Rows kind : kinds) {
      const std::vector<float> values = rows_of(kind, model, vocab);
      for (const std::string& dtype : options_.dtypes) {
        run_on(tools::Logits::of(values, vocab, parse_dtype(dtype)), kind);
      }
    }
    fmt::print(stderr, "measured vocab {}\n", vocab);
  }

  void run_on(tools::Logits logits, Rows kind) {
    const auto bytes_of_call = [row = logits.row_bytes()](std::int64_t batch) {
      return static_cast<std::size_t>(batch) * row;
    };
    std::int64_t most_rows = 0;
    for (const std::int64_t batch : options_.batches)
      most_rows = std::max(most_rows, batch * calls_for(bytes_of_call(batch)));
    const DeviceRows rows(std::move(logits), most_rows);

    for (const std::int64_t batch : options_.batches) {
      const double read = timer_.time_reading(rows.on_device(0), bytes_of_call(batch),
                                              calls_for(bytes_of_call(batch)));
      for (const Work& work : work_) {
        if (work.rows != kind) continue;
        const auto time = [&](bool deterministic) {
          return measure(runtime_, timer_,
                         {work, rows, batch, deterministic, options_.blocks_per_row});
        };
        results_.push_back({&work, rows.host().dtype, rows.host().vocab, batch, read, time(true),
                            compares_modes(work) ? std::optional(time(false)) : std::nullopt});
      }
    }
  }

  const Options& options_;
  std::vector<Work> work_;
  int arch_;
  Timer timer_;
  sampling_rt::Runtime runtime_;
  std::vector<Result> results_;
};

void declare(CLI::App& app, Options& options) {
  std::vector<std::string> names;
  for (const Work& work : all_work()) names.push_back(work.name);
  app.add_option("--work", options.work, "What to time (default: all)")
      ->delimiter(',')
      ->check(CLI::IsMember(names));
  app.add_option("--dtype", options.dtypes, "f32, f16 or bf16")
      ->delimiter(',')
      ->capture_default_str();
  auto* vocab = app.add_option("--vocab", options.vocabs)->delimiter(',')->capture_default_str();
  app.add_option("--batch", options.batches)
      ->delimiter(',')
      ->check(CLI::Range(1, 65536))
      ->capture_default_str();
  app.add_option("--logits", options.logits, "Recorded logits, in place of model-like rows")
      ->excludes(vocab);
  app.add_option("--blocks-per-row", options.blocks_per_row, "Force a launch plan");
  app.add_option("--device", options.device, "A GPU's ordinal")->check(CLI::Range(0, 1023));
  app.add_flag("--kernels-only", options.kernels_only,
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
      {"logits", options.logits.empty() ? "model-like" : options.logits}};
  summary.update(Benchmark(options, context.device()).run());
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
    CLI::App app("Times sampling against one read of the logits. Exits 1 if a line is missed.",
                 "sampling-rt-bench");
    srt::bench::Options options;
    srt::bench::declare(app, options);
    const std::optional<int> status = srt::tools::parse(app, argc, argv);
    return status ? *status : srt::bench::run(options);
  });
}
