// Timing one piece of work at one size, and checking the outputs that were timed.
#pragma once

#include <optional>
#include <stdexcept>

#include "tools/bench/lists.hpp"
#include "tools/bench/timer.hpp"

namespace srt::bench {

constexpr std::uint64_t kSeed = 2024;

/// The rows that a piece of work reads. Row r of the lists belongs to request r, and row r of the
/// drafts to row r of the logits.
struct WorkRows {
  WorkRows(const Work& work, const DeviceRows& rows);

  const DeviceRows& logits;
  std::size_t bytes_each;  ///< That a request uses, of its logits and its lists.
  RequestLists lists;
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

  [[nodiscard]] std::size_t bytes() const {
    return static_cast<std::size_t>(batch) * rows.bytes_each;
  }
  [[nodiscard]] std::int64_t calls() const { return calls_for(bytes()); }

  /// R, if the work reads or writes more than its logits, with `more` bytes beside its lists.
  [[nodiscard]] std::optional<double> read(std::size_t more = 0) const;

  /// For one request on the host, with its own parameters as scalars.
  [[nodiscard]] sampling_rt::SampleArgs on_host(std::int64_t request) const;

  /// For a batch from `request` on, with the first one's parameters as scalars.
  [[nodiscard]] sampling_rt::SampleArgs on_device(std::int64_t request) const;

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
Measured measure_score(const Cell& cell);
Measured measure_filter(const Cell& cell);
Measured measure_verify(const Cell& cell);

}  // namespace srt::bench
