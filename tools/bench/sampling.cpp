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

using Sizes = std::vector<std::int64_t>;

/// The work, each piece with its own sizes.
std::vector<Work> sized_work(const Grid& grid, std::int64_t recorded_vocab) {
  const auto or_else = [](const Sizes& first, const Sizes& second) {
    return first.empty() ? second : first;
  };
  const Sizes serving{49152, 151936, 262144};
  const Sizes usual = recorded_vocab == 0 ? Sizes{32000, 151936, 262144} : Sizes{recorded_vocab};
  const Sizes batches{1, 8, 64, 256};
  std::vector<Work> all =
      grid.search == 0 ? grid.chosen_sampling()
                       : random_work(grid.search, grid.search_seed, or_else(grid.vocabs, serving),
                                     or_else(grid.batches, batches));
  std::vector<Work> sized;
  for (Work& work : all) {
    if (work.recorded && recorded_vocab == 0)
      fail(Fault::invalid_argument, "{} needs --logits; tools/record_logits.py makes a recording",
           work.name);
    if (grid.search == 0) {
      work.vocabs = or_else(grid.vocabs, or_else(work.vocabs, work.recorded ? serving : usual));
      work.batches = or_else(grid.batches, or_else(work.batches, batches));
    }
    if (const std::int64_t least = std::ranges::min(work.vocabs); least < recorded_vocab) {
      reject("a vocab of " + work.name, least,
             fmt::format("at least the recording's ({}); pass --vocab", recorded_vocab));
    }
    if (work.rows != Rows::one_flat) {
      sized.push_back(work);
      continue;
    }
    for (const std::int64_t batch : work.batches) sized.emplace_back(work).batches = {batch};
  }
  return sized;
}

tools::Logits recording_at(const std::string& path) {
  if (path.empty()) return {};
  tools::Logits recorded = tools::Logits::read(path);
  if (recorded.rows == 0) fail(Fault::invalid_argument, "{} has no rows", in_quotes(path));
  return recorded;
}

class Sampling {
 public:
  Sampling(const Grid& grid, int arch, const Timer& timer)
      : grid_(grid),
        recorded_(recording_at(grid.logits)),
        work_(sized_work(grid, recorded_.vocab)),
        arch_(arch),
        timer_(timer),
        saved_(grid.inputs_folder) {}

  std::vector<Result> run() {
    prewarm();
    std::set<std::int64_t> vocabs;
    for (const Work& work : work_) vocabs.insert(work.vocabs.begin(), work.vocabs.end());
    for (const std::int64_t vocab : vocabs)
      run_on(recorded_.rows == 0 ? model_like_rows(vocab) : widened(recorded_, vocab), vocab);
    return results_;
  }

 private:
  /// Only on plain sampling of model-like rows, since other work hides what determinism costs.
  [[nodiscard]] bool compares_modes(const Work& work) const {
    return !grid_.kernels_only && work.rows == Rows::model && work.op == Op::sample &&
           !work.recorded && !work.every_feature && work.extras.mask == Mask::none;
  }

  void prewarm() {
    std::map<std::string, sampling_rt::Spec> distinct;
    for (const Work& work : work_) {
      for (const std::string& dtype : grid_.dtypes) {
        for (const std::int64_t vocab : work.vocabs) {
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

  /// Pieces of work that read the same rows share them.
  void run_on(const std::vector<float>& model, std::int64_t vocab) {
    std::map<std::pair<Rows, std::int64_t>, std::vector<const Work*>> sharing;
    for (const Work& work : work_) {
      if (std::ranges::count(work.vocabs, vocab) != 0)
        sharing[{work.rows, work.rows == Rows::one_flat ? work.batches[0] : 1}].push_back(&work);
    }
    for (const auto& [kind, work] : sharing) {
      const std::vector<float> values = rows_of(kind.first, model, vocab, kind.second);
      for (const std::string& dtype : grid_.dtypes)
        run_on(tools::Logits::of(values, vocab, parse_dtype(dtype)), work);
    }
    fmt::print(stderr, "measured vocab {}\n", vocab);
  }

  void run_on(tools::Logits logits, const std::vector<const Work*>& sharing) {
    Sizes rows_in_calls;
    for (const Work* work : sharing) {
      for (const std::int64_t batch : work->batches)
        rows_in_calls.push_back(batch * work->rows_each());
    }
    const auto rows = DeviceRows::for_batches(std::move(logits), rows_in_calls);
    std::map<std::int64_t, double> reads;
    for (const std::int64_t count : rows_in_calls) {
      const std::size_t bytes = rows.bytes_of(count);
      if (!reads.contains(count))
        reads[count] = timer_.time_reading(rows.on_device(0), bytes, calls_for(bytes));
    }
    for (const Work* work : sharing) run_on(*work, WorkRows(*work, rows), reads);
  }

  /// `reads` has R for each number of rows of logits.
  void run_on(const Work& work, const WorkRows& inputs,
              const std::map<std::int64_t, double>& reads) {
    const Json task = saved_.task(work, inputs);
    const tools::Logits& logits = inputs.logits.host();
    const auto measure = work.op == Op::sample   ? measure_sample
                         : work.op == Op::score  ? measure_score
                         : work.op == Op::filter ? measure_filter
                                                 : measure_verify;
    for (const std::int64_t batch : work.batches) {
      const auto cell = [&](bool deterministic) {
        return Cell{runtime_, timer_, work, inputs, batch, deterministic, grid_.launch};
      };
      const Measured measured = measure(cell(true));
      results_.push_back(
          {work.op, work.name, work.bar, logits.dtype, logits.vocab, work.largest_top_k(), batch,
           measured.read.value_or(reads.at(batch * work.rows_each())), measured.time,
           compares_modes(work) ? std::optional(measure(cell(false)).time) : std::nullopt,
           measured.accepted_drafts, cell(true).calls(), task});
    }
  }

  const Grid& grid_;
  tools::Logits recorded_;
  std::vector<Work> work_;
  int arch_;
  const Timer& timer_;
  SavedInputs saved_;
  sampling_rt::Runtime runtime_;
  std::vector<Result> results_;
};

}  // namespace

std::vector<Result> time_sampling(Grid grid, const driver::Device& device, const Timer& timer) {
  if (grid.dtypes.empty()) grid.dtypes = {"f32", "bf16"};
  return Sampling(grid, device.arch, timer).run();
}

}  // namespace srt::bench
