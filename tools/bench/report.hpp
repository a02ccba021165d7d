// The benchmark's results, against their lines.
#pragma once

#include <optional>

#include "common/json.hpp"
#include "spec/spec.hpp"
#include "tools/bench/host.hpp"
#include "tools/bench/work.hpp"

namespace srt::bench {

/// Times are in microseconds.
struct Result {
  Op op;
  std::string work;
  Bar bar;
  Dtype dtype;
  std::int64_t vocab;
  std::int64_t k;
  std::int64_t batch;
  double read;
  double time;
  std::optional<double> non_deterministic;
  std::optional<double> accepted_drafts;  ///< The mean for a request.
  std::int64_t calls;                     ///< In the graph that was timed.
  Json task;                              ///< From SavedInputs, or null.
};

/// Every cell, each line's verdict, each cost's, and "met" for all of them together. Goals are
/// judged the same way, and have no part in "met".
Json summarize(const std::vector<Result>& results, std::vector<Cost> costs);

/// The same as Markdown tables.
std::string as_tables(const Json& summary);

}  // namespace srt::bench
