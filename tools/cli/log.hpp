// Reading the JSON Lines logs of many processes into counts by module.
#pragma once

#include <cstdint>
#include <map>
#include <set>

#include "common/json.hpp"

namespace srt::cli {

struct Counts {
  std::uint64_t built = 0;
  std::uint64_t reused = 0;
  std::uint64_t failed = 0;
  double build_ms = 0;
  double total_ms = 0;  ///< Of every request, whatever became of it.
};

struct LoggedModule {
  Json spec;  ///< Canonical.
  std::string arch;
  Counts counts = {};
  std::set<std::string> reasons = {};
  std::set<std::int64_t> served_k = {};
  std::set<std::string> served_arch = {};
  std::string first_error = {};
};

struct Logs {
  std::map<std::string, LoggedModule> modules;
  Counts total;
  std::uint64_t damaged = 0;
  std::uint64_t warnings = 0;
  std::uint64_t cut_lines = 0;
};

/// Streams the files, so memory grows with the distinct modules and not with the lines. A line that
/// was cut off is counted and warned of. Anything else that is not an event is an error, and so
/// is a file with no request in it.
Logs read_logs(const std::vector<std::string>& paths);

}  // namespace srt::cli
