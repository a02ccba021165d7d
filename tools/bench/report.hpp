// The benchmark's results, against their lines.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>

#include "spec/spec.hpp"
#include "tools/bench/host.hpp"
#include "tools/bench/work.hpp"

namespace srt::bench {

/// Times are in microseconds.
struct Result {
  Op op;
  std::string work;
  Line line;
  Dtype dtype;
  std::int64_t vocab;
  std::int64_t k;
  std::int64_t batch;
  double read;
  double time;
  std::optional<double> non_deterministic;
  std::optional<double> accepted_drafts = std::nullopt;  ///< The mean for a request.

  [[nodiscard]] double over_line() const { return time / line.at(read); }
};

/// Every cell, each line's verdict, each cost's, and "met" for all of them together.
nlohmann::ordered_json summarize(const std::vector<Result>& results, std::vector<Cost> costs);

/// The same as Markdown tables.
std::string as_tables(const nlohmann::ordered_json& summary);

}  // namespace srt::bench
