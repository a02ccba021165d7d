// The grid of cells that sample, filter or verify.
#include <map>
#include <set>

#include "common/error.hpp"
#include "common/parallel.hpp"
#include "common/text.hpp"
#include "tools/bench/cell.hpp"
#include "tools/bench/grid.hpp"
#include "tools/bench/saved.hpp"

namespace srt::bench {
namespace {

class Sampling {
 public:
  Sampling(const Grid& grid, int arch, const Timer& timer)
      : grid_(grid),
        work_(grid.chosen_sampling()),
        arch_(arch),
        timer_(timer),
        saved_(grid.inputs_folder) {}

  std::vector<Result> run() {
    if (grid_.logits.empty()) {
      prewarm(grid_.vocabs);
      for (const std::int64_t vocab : grid_.vocabs) run_on(model_like_rows(vocab), vocab);
    } else {
      const tools::Logits recorded = tools::Logits::read(grid_.logits);
      if (recorded.rows == 0)
        fail(Fault::invalid_argument, "{} has no rows", in_quotes(grid_.logits));
      prewarm({recorded.vocab});
      run_on(recorded.values(), recorded.vocab);
    }
    return results_;
  }

 private:
  /// Only on plain sampling of model-like rows, since other work hides what determinism costs.
  [[nodiscard]] bool compares_modes(const Work& work) const {
    return !grid_.kernels_only && work.rows == Rows::model && work.op == Op::sample &&
           !work.prepared;
  }

  void prewarm(const std::vector<std::int64_t>& vocabs) {
    std::map<std::string, sampling_rt::Spec> distinct;
    for (const Work& work : work_) {
      for (const std::string& dtype : grid_.dtypes) {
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
    std::set<std::pair<Rows, std::int64_t>> kinds;
    for (const Work& work : work_) kinds.emplace(work.rows, work.rows_each());
    for (const auto& [kind, rows_each] : kinds) {
      const std::vector<float> values = rows_of(kind, model, vocab);
      for (const std::string& dtype : grid_.dtypes) {
        run_on(tools::Logits::of(values, vocab, parse_dtype(dtype)), kind, rows_each);
      }
    }
    fmt::print(stderr, "measured vocab {}\n", vocab);
  }

  void run_on(tools::Logits logits, Rows kind, std::int64_t rows_each) {
    const auto rows = DeviceRows::for_batches(std::move(logits), grid_.batches, rows_each);
    std::map<std::int64_t, double> reads;
    for (const std::int64_t batch : grid_.batches) {
      const std::size_t bytes = rows.bytes_of(batch * rows_each);
      reads[batch] = timer_.time_reading(rows.on_device(0), bytes, calls_for(bytes));
    }
    for (const Work& work : work_) {
      if (work.rows != kind || work.rows_each() != rows_each) continue;
      const WorkRows inputs(work, rows);
      const Json task = saved_.task(work, inputs);
      const auto measure = work.op == Op::sample   ? measure_sample
                           : work.op == Op::filter ? measure_filter
                                                   : measure_verify;
      for (const std::int64_t batch : grid_.batches) {
        const auto in_mode = [&](bool deterministic) {
          return measure({runtime_, timer_, work, inputs, batch, deterministic, grid_.launch});
        };
        const Measured measured = in_mode(true);
        results_.push_back(
            {work.op, work.name, work.bar, rows.host().dtype, rows.host().vocab,
             work.largest_top_k(), batch, measured.read.value_or(reads[batch]), measured.time,
             compares_modes(work) ? std::optional(in_mode(false).time) : std::nullopt,
             measured.accepted_drafts, calls_for(rows.bytes_of(batch * rows_each)), task});
      }
    }
  }

  const Grid& grid_;
  std::vector<Work> work_;
  int arch_;
  const Timer& timer_;
  SavedInputs saved_;
  sampling_rt::Runtime runtime_;
  std::vector<Result> results_;
};

}  // namespace

std::vector<Result> time_sampling(Grid grid, const driver::Device& device, const Timer& timer) {
  fill_in<std::string>(grid.dtypes, {"f32", "bf16"});
  fill_in<std::int64_t>(grid.vocabs, {32000, 151936, 262144});
  fill_in<std::int64_t>(grid.batches, {1, 8, 64, 256});
  return Sampling(grid, device.arch, timer).run();
}

}  // namespace srt::bench
