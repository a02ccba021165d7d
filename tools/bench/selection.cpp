// The grid of top-K selection cells.
#include <fmt/format.h>

#include <stdexcept>

#include "tools/bench/cell.hpp"
#include "tools/bench/grid.hpp"
#include "tools/bench/inputs.hpp"
#include "tools/bench/saved.hpp"

namespace srt::bench {
namespace {

class SelectionCell {
 public:
  SelectionCell(const sampling_rt::Runtime& runtime, const DeviceRows& rows, std::int64_t batch,
                std::int64_t k)
      : runtime_(runtime),
        rows_(rows),
        batch_(batch),
        calls_(calls_for(rows.bytes_of(batch))),
        spec_(
            sampling_rt::Spec::topk(tools::public_dtype(rows.host().dtype), rows.host().vocab, k)),
        k_(static_cast<std::size_t>(k)),
        element_bytes_(size_of(rows.host().dtype)) {}

  /// Microseconds for a call that writes indices and values. Throws if one is wrong.
  [[nodiscard]] double time(const Timer& timer, bool deterministic, Launch launch) const {
    sampling_rt::Spec spec = spec_;
    spec.deterministic = deterministic ? 1 : 0;
    const sampling_rt::Kernel kernel = runtime_.kernel(spec);
    const std::size_t slots = static_cast<std::size_t>(batch_) * k_;
    std::vector<std::int32_t> indices(static_cast<std::size_t>(calls_) * slots, -2);
    std::vector<char> values(indices.size() * element_bytes_);
    const driver::DeviceMemory device_indices(indices.data(), indices.size() * sizeof indices[0]);
    const driver::DeviceMemory device_values(values.data(), values.size());

    const double time = timer.time(calls_, [&](std::int64_t call) {
      const std::size_t first = static_cast<std::size_t>(call) * slots;
      sampling_rt::TopKArgs args;
      args.scores = rows_.on_device(call * batch_);
      args.batch = batch_;
      args.columns = spec.vocab;
      args.indices = device_indices.get<std::int32_t>() + first;
      args.values = device_values.get<char>() + first * element_bytes_;
      launch.apply_to(args);
      kernel.topk(args, timer.stream().get());
    });
    device_indices.download(indices.data(), indices.size() * sizeof indices[0]);
    device_values.download(values.data(), values.size());
    check(indices, values);
    return time;
  }

 private:
  /// Every index must have been written. Some rows, spread over calls and places in the batch, must
  /// also equal the CPU's.
  void check(const std::vector<std::int32_t>& indices, const std::vector<char>& values) const {
    const auto wrong = [&](std::size_t row) {
      return std::runtime_error(
          fmt::format("wrong selection in row {} of {} columns at batch {}: {}", row, spec_.vocab,
                      batch_, spec_.to_json()));
    };
    const auto stray = std::ranges::find_if(
        indices, [&](auto index) { return index < -1 || index >= spec_.vocab; });
    if (stray != indices.end()) throw wrong(static_cast<std::size_t>(stray - indices.begin()) / k_);

    const sampling_rt::Kernel cpu = runtime_.kernel(spec_, SAMPLING_RT_DEVICE_CPU);
    check_some(calls_ * batch_, [&](std::int64_t chosen) {
      const auto row = static_cast<std::size_t>(chosen);
      std::vector<std::int32_t> right_indices(k_);
      std::vector<char> right_values(k_ * element_bytes_);
      sampling_rt::TopKArgs args;
      args.scores = rows_.on_host(chosen);
      args.batch = 1;
      args.columns = spec_.vocab;
      args.indices = right_indices.data();
      args.values = right_values.data();
      cpu.topk(args);
      if (!std::equal(right_indices.begin(), right_indices.end(), &indices[row * k_]) ||
          !std::equal(right_values.begin(), right_values.end(), &values[row * k_ * element_bytes_]))
        throw wrong(row);
    });
  }

  const sampling_rt::Runtime& runtime_;
  const DeviceRows& rows_;
  std::int64_t batch_;
  std::int64_t calls_;
  sampling_rt::Spec spec_;
  std::size_t k_;
  std::size_t element_bytes_;
};

}  // namespace

std::vector<Result> time_selection(const Grid& grid, const Timer& timer) {
  const sampling_rt::Runtime runtime;
  SavedInputs saved(grid.inputs_folder);
  std::vector<Result> results;

  const auto time_on = [&](const DeviceRows& rows, const SelectionWork& work) {
    const tools::Logits& host = rows.host();
    const Json task = saved.task(work, host);
    const bool compares_modes = !grid.kernels_only && work.scores == Scores::normal;
    for (const std::int64_t batch : work.batches) {
      const std::size_t bytes = rows.bytes_of(batch);
      const double read = timer.time_reading(rows.on_device(0), bytes, calls_for(bytes));
      for (const std::int64_t k : work.ks) {
        const SelectionCell cell(runtime, rows, batch, k);
        const auto time = [&](bool deterministic) {
          return cell.time(timer, deterministic, grid.launch);
        };
        results.push_back({Op::topk, work.name, work.bar(host.vocab), host.dtype, host.vocab, k,
                           batch, read, time(true),
                           compares_modes ? std::optional(time(false)) : std::nullopt, std::nullopt,
                           calls_for(bytes), task});
      }
    }
  };
  for (const SelectionWork& work : grid.chosen_selection()) {
    for (const std::int64_t columns : work.columns) {
      const std::vector<float> scores = score_rows(work.scores, columns);
      for (const std::string& dtype : work.dtypes) {
        time_on(DeviceRows::for_batches(tools::Logits::of(scores, columns, parse_dtype(dtype)),
                                        work.batches),
                work);
      }
    }
    fmt::print(stderr, "measured {}\n", work.name);
  }
  return results;
}

}  // namespace srt::bench
