#include <algorithm>

#include "tools/bench/cell.hpp"

namespace srt::bench {
namespace {

template <class T>
driver::DeviceMemory per_row(const Work& work, std::int64_t rows, T Parameters::* field) {
  std::vector<T> values;
  for (std::int64_t row = 0; row < rows; ++row) values.push_back(work.parameters_of(row).*field);
  return tools::on_device(values);
}

/// A call's outputs are words of one buffer: the tokens, then logprobs, ranks, top ids and top
/// logprobs if the work has them.
std::int64_t words_each(const Work& work) { return work.logprobs ? 3 + 2 * *work.logprobs : 1; }

struct Outputs {
  std::int32_t* words;
  std::int64_t rows;
  std::optional<std::int32_t> logprobs;

  void point(sampling_rt::SampleArgs& args, std::int64_t row) const {
    args.tokens = words + row;
    if (!logprobs) return;
    args.logprob = reinterpret_cast<float*>(words + rows + row);
    args.rank = words + 2 * rows + row;
    args.top_count = *logprobs;
    const std::int64_t top = *logprobs;
    if (top == 0) return;
    args.top_ids = words + 3 * rows + row * top;
    args.top_logprobs = reinterpret_cast<float*>(words + (3 + top) * rows + row * top);
  }
};

/// Every token must have been written. Some rows must also equal the CPU's, or without determinism
/// pass the audit's exact checks.
void check(const Cell& cell, std::vector<std::int32_t> words, std::int64_t rows) {
  const sampling_rt::Spec spec = cell.spec();
  const auto stray = std::find_if(words.begin(), words.begin() + rows,
                                  [&](auto id) { return id < 0 || id >= spec.vocab; });
  if (stray != words.begin() + rows) throw cell.wrong(stray - words.begin());

  const sampling_rt::Kernel cpu = cell.runtime.kernel(spec, SAMPLING_RT_DEVICE_CPU);
  check_some(rows, [&](std::int64_t row) {
    std::vector<std::int32_t> own = words;
    sampling_rt::SampleArgs args = cell.on_host(row);
    Outputs{own.data(), rows, cell.work.logprobs}.point(args, row);
    args.seed = sampling_rt_row_seed(kSeed, static_cast<std::uint64_t>(row % cell.batch));
    args.position = static_cast<std::uint64_t>(row / cell.batch);
    if (cell.deterministic) {
      cpu.sample(args);
      if (own != words) throw cell.wrong(row);
    } else if (const auto report = sampling_rt::audit_tokens(spec, args);
               report.violations != 0 || report.logprobs == SAMPLING_RT_CHECK_FAILED) {
      throw cell.wrong(row);
    }
  });
}

}  // namespace

Measured measure_sample(const Cell& cell) {
  const sampling_rt::Kernel kernel = cell.runtime.kernel(cell.spec());
  const std::int64_t calls = cell.calls();
  const std::int64_t rows = calls * cell.batch;

  const std::vector<std::int32_t> unwritten(static_cast<std::size_t>(rows * words_each(cell.work)),
                                            -1);
  const driver::DeviceMemory output = tools::on_device(unwritten);
  const auto temperatures = per_row(cell.work, rows, &Parameters::temperature);
  const auto top_ks = per_row(cell.work, rows, &Parameters::top_k);
  const auto top_ps = per_row(cell.work, rows, &Parameters::top_p);
  const auto min_ps = per_row(cell.work, rows, &Parameters::min_p);

  const double time = cell.timer.time(calls, [&](std::int64_t call) {
    const std::int64_t first = call * cell.batch;
    sampling_rt::SampleArgs args = cell.on_device(first);
    Outputs{output.get<std::int32_t>(), rows, cell.work.logprobs}.point(args, first);
    args.seed = kSeed;
    args.position = static_cast<std::uint64_t>(call);
    if (cell.work.parameters.size() > 1) {
      args.temperatures = sampling_rt::per_row(temperatures.get<float>() + first);
      args.top_ks = sampling_rt::per_row(top_ks.get<std::int32_t>() + first);
      args.top_ps = sampling_rt::per_row(top_ps.get<float>() + first);
      args.min_ps = sampling_rt::per_row(min_ps.get<float>() + first);
    }
    kernel.sample(args, cell.timer.stream().get());
  });
  check(cell, tools::from_device(output, unwritten.size()), rows);
  return {time, cell.read()};
}

}  // namespace srt::bench
