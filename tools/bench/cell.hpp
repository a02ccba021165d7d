// Timing one piece of work at one size, and checking the outputs that were timed.
#pragma once

#include <optional>
#include <stdexcept>

#include "tools/bench/inputs.hpp"
#include "tools/bench/timer.hpp"

namespace srt::bench {

constexpr std::uint64_t kSeed = 2024;

/// The rows that a piece of work reads. Row r of each belongs to row r of the logits.
struct WorkRows {
  WorkRows(const Work& work, const DeviceRows& rows);

  const DeviceRows& logits;
  std::vector<DeviceRows> lists;   ///< Those of RequestLists in order, if the work is prepared.
  std::vector<DeviceRows> drafts;  ///< Those of Drafts in order, if it verifies.
};

struct Cell {
  const sampling_rt::Runtime& runtime;
  const Timer& timer;
  const Work& work;
  const WorkRows& rows;
  std::int64_t batch;
  bool deterministic;
  Launch launch;

  [[nodiscard]] sampling_rt::Spec spec() const;

  /// For one row on the host, with its own parameters as scalars.
  [[nodiscard]] sampling_rt::SampleArgs on_host(std::int64_t row) const;

  /// For a batch from `row` on, with the first row's parameters as scalars.
  [[nodiscard]] sampling_rt::SampleArgs on_device(std::int64_t row) const;

  [[nodiscard]] std::runtime_error wrong(std::int64_t row) const;
};

sampling_rt::Spec spec_for(const Work& work, Dtype dtype, std::int64_t vocab, bool deterministic);

/// Calls check(row) for 12 rows, spread over the calls and the places in a batch.
void check_some(std::int64_t rows, const std::function<void(std::int64_t)>& check);

struct Measured {
  double time;                 ///< Microseconds per call.
  std::optional<double> read;  ///< R, where it counts more than the logits.
  std::optional<double> accepted_drafts = std::nullopt;
};

// Each throws if an output is wrong.
Measured measure_sample(const Cell& cell);
Measured measure_filter(const Cell& cell);
Measured measure_verify(const Cell& cell);

}  // namespace srt::bench
