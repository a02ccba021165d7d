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

/// A call's outputs are words of one buffer: the tokens, and then each other that the work has.
struct Outputs {
  const Cell& cell;
  std::int64_t rows;

  /// Returns how many words there are in all. With no `words`, that is all that it does.
  std::int64_t point(std::int32_t* words, sampling_rt::SampleArgs& args, std::int64_t row) const {
    const Work& work = cell.work;
    std::int64_t used = 0;
    const auto take = [&](std::int64_t each) {
      used += rows * each;
      return words == nullptr || each == 0 ? nullptr : words + used - (rows - row) * each;
    };
    args.tokens = take(1);
    if (work.logprobs) {
      args.logprob = reinterpret_cast<float*>(take(1));
      args.rank = take(1);
      args.top_count = *work.logprobs;
      args.top_ids = take(args.top_count);
      args.top_logprobs = reinterpret_cast<float*>(take(args.top_count));
    }
    if (work.entropy) args.entropy = reinterpret_cast<float*>(take(1));
    if (work.kept) {
      args.kept_count = take(1);
      args.kept_width = *work.kept;
      args.kept_ids = take(args.kept_width);
      args.kept_bitmask =
          reinterpret_cast<std::uint32_t*>(take((cell.rows.logits.host().vocab + 31) / 32));
    }
    return used;
  }

  [[nodiscard]] std::vector<std::int32_t> unwritten() const {
    sampling_rt::SampleArgs unused;
    std::vector<std::int32_t> words(static_cast<std::size_t>(point(nullptr, unused, 0)), -1);
    return words;
  }
};

/// Scores the tokens that `args` points to, in place of writing them.
void score(sampling_rt::Kernel kernel, sampling_rt::SampleArgs args, sampling_rt_stream stream) {
  sampling_rt::ScoreArgs scored;
  scored.tokens = sampling_rt::lists(static_cast<const std::int32_t*>(args.tokens), 1);
  args.tokens = nullptr;
  kernel.score(args, scored, stream);
}

sampling_rt::Spec drawing_spec(const Cell& cell) {
  sampling_rt::Spec spec = cell.spec();
  spec.op = SAMPLING_RT_OP_SAMPLE;
  return spec;
}

/// Every token must have been written. Some rows must also equal the CPU's, or without determinism
/// pass the audit's exact checks. Scores must be what `sample` reports.
void check(const Cell& cell, std::vector<std::int32_t> words, std::int64_t rows) {
  const sampling_rt::Spec spec = drawing_spec(cell);
  const auto stray = std::find_if(words.begin(), words.begin() + rows,
                                  [&](auto id) { return id < 0 || id >= spec.vocab; });
  if (stray != words.begin() + rows) throw cell.wrong(stray - words.begin());

  const sampling_rt::Kernel cpu = cell.runtime.kernel(spec, SAMPLING_RT_DEVICE_CPU);
  check_some(rows, [&](std::int64_t row) {
    std::vector<std::int32_t> own = words;
    sampling_rt::SampleArgs args = cell.on_host(row);
    Outputs{cell, rows}.point(own.data(), args, row);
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

  const Outputs outputs{cell, rows};
  const std::vector<std::int32_t> unwritten = outputs.unwritten();
  const driver::DeviceMemory output = tools::on_device(unwritten);
  const auto temperatures = per_row(cell.work, rows, &Parameters::temperature);
  const auto top_ks = per_row(cell.work, rows, &Parameters::top_k);
  const auto top_ps = per_row(cell.work, rows, &Parameters::top_p);
  const auto min_ps = per_row(cell.work, rows, &Parameters::min_p);

  const double time = cell.timer.time(calls, [&](std::int64_t call) {
    const std::int64_t first = call * cell.batch;
    sampling_rt::SampleArgs args = cell.on_device(first);
    outputs.point(output.get<std::int32_t>(), args, first);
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

Measured measure_score(const Cell& cell) {
  const std::int64_t calls = cell.calls();
  const std::int64_t rows = calls * cell.batch;
  const Outputs outputs{cell, rows};
  const std::vector<std::int32_t> unwritten = outputs.unwritten();
  const driver::DeviceMemory output = tools::on_device(unwritten);

  // Each row is scored on a token that was drawn from it.
  const sampling_rt::Kernel sampler = cell.runtime.kernel(drawing_spec(cell));
  for (std::int64_t call = 0; call < calls; ++call) {
    sampling_rt::SampleArgs args = cell.on_device(call * cell.batch);
    args.tokens = output.get<std::int32_t>() + call * cell.batch;
    args.seed = kSeed;
    args.position = static_cast<std::uint64_t>(call);
    sampler.sample(args, cell.timer.stream().get());
  }
  const sampling_rt::Kernel kernel = cell.runtime.kernel(cell.spec());
  const double time = cell.timer.time(calls, [&](std::int64_t call) {
    sampling_rt::SampleArgs args = cell.on_device(call * cell.batch);
    outputs.point(output.get<std::int32_t>(), args, call * cell.batch);
    score(kernel, args, cell.timer.stream().get());
  });
  check(cell, tools::from_device(output, unwritten.size()), rows);
  return {time, cell.read()};
}

}  // namespace srt::bench
