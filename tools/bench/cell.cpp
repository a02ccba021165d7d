#include "tools/bench/cell.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "common/parallel.hpp"

namespace srt::bench {
namespace {

constexpr std::uint64_t kSeed = 2024;

const Parameters& parameters_of(const Work& work, std::int64_t row) {
  return work.parameters[static_cast<std::size_t>(row) % work.parameters.size()];
}

sampling_rt::SampleArgs with_scalars(const Parameters& parameters) {
  sampling_rt::SampleArgs args;
  args.temperature = parameters.temperature;
  args.top_k = parameters.top_k;
  args.top_p = parameters.top_p;
  args.min_p = parameters.min_p;
  return args;
}

template <class T>
driver::DeviceMemory per_row(const Work& work, std::int64_t rows, T Parameters::* field) {
  std::vector<T> values;
  for (std::int64_t row = 0; row < rows; ++row) values.push_back(parameters_of(work, row).*field);
  return {values.data(), values.size() * sizeof(T)};
}

/// Every token must have been written. Some rows, spread over calls and places in the batch, must
/// also equal the CPU's token, or without determinism be admissible.
void check(const sampling_rt::Runtime& runtime, const sampling_rt::Spec& spec, const Cell& cell,
           const std::vector<std::int32_t>& tokens) {
  const auto wrong = [&](std::int64_t row) {
    return std::runtime_error(fmt::format("{} gave the wrong token {} for row {} at batch {}: {}",
                                          cell.work.name, tokens[static_cast<std::size_t>(row)],
                                          row, cell.batch, spec.to_json()));
  };
  const auto stray =
      std::ranges::find_if(tokens, [&](auto id) { return id < 0 || id >= spec.vocab; });
  if (stray != tokens.end()) throw wrong(stray - tokens.begin());

  const sampling_rt::Kernel cpu = runtime.kernel(spec, SAMPLING_RT_DEVICE_CPU);
  parallel_for(12, [&](std::size_t i) {
    const std::size_t at = i * 7919 % tokens.size();
    const auto row = static_cast<std::int64_t>(at);
    std::int32_t token = tokens[at];
    sampling_rt::SampleArgs args = with_scalars(parameters_of(cell.work, row));
    args.logits = cell.rows.on_host(row);
    args.batch = 1;
    args.tokens = &token;
    args.seed = sampling_rt_row_seed(kSeed, static_cast<std::uint64_t>(row % cell.batch));
    args.position = static_cast<std::uint64_t>(row / cell.batch);
    if (cell.deterministic) cpu.sample(args);
    if (cell.deterministic ? token != tokens[at]
                           : sampling_rt::audit_tokens(spec, args).violations != 0)
      throw wrong(row);
  });
}

}  // namespace

sampling_rt::Spec spec_for(const Work& work, Dtype dtype, std::int64_t vocab, bool deterministic) {
  sampling_rt::Spec spec(tools::public_dtype(dtype), vocab, work.largest_top_k());
  spec.chain = work.chain;
  spec.deterministic = deterministic ? 1 : 0;
  return spec;
}

double measure(const sampling_rt::Runtime& runtime, const Timer& timer, const Cell& cell) {
  const tools::Logits& host = cell.rows.host();
  const sampling_rt::Spec spec = spec_for(cell.work, host.dtype, host.vocab, cell.deterministic);
  const sampling_rt::Kernel kernel = runtime.kernel(spec);
  const std::int64_t calls = calls_for(cell.rows.bytes_of(cell.batch));
  const std::int64_t rows = calls * cell.batch;

  std::vector<std::int32_t> tokens(static_cast<std::size_t>(rows), -1);
  const driver::DeviceMemory output(tokens.data(), tokens.size() * sizeof tokens[0]);
  const auto temperatures = per_row(cell.work, rows, &Parameters::temperature);
  const auto top_ks = per_row(cell.work, rows, &Parameters::top_k);
  const auto top_ps = per_row(cell.work, rows, &Parameters::top_p);
  const auto min_ps = per_row(cell.work, rows, &Parameters::min_p);

  const double time = timer.time(calls, [&](std::int64_t call) {
    const std::int64_t first = call * cell.batch;
    sampling_rt::SampleArgs args = with_scalars(cell.work.parameters[0]);
    args.logits = cell.rows.on_device(first);
    args.batch = cell.batch;
    args.tokens = output.get<std::int32_t>() + first;
    args.seed = kSeed;
    args.position = static_cast<std::uint64_t>(call);
    args.blocks_per_row = cell.blocks_per_row;
    if (cell.work.parameters.size() > 1) {
      args.temperatures = sampling_rt::per_row(temperatures.get<float>() + first);
      args.top_ks = sampling_rt::per_row(top_ks.get<std::int32_t>() + first);
      args.top_ps = sampling_rt::per_row(top_ps.get<float>() + first);
      args.min_ps = sampling_rt::per_row(min_ps.get<float>() + first);
    }
    kernel.sample(args, timer.stream().get());
  });
  output.download(tokens.data(), tokens.size() * sizeof tokens[0]);
  check(runtime, spec, cell, tokens);
  return time;
}

}  // namespace srt::bench
