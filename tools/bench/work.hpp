// What the benchmark measures, and the line that each piece of work is held to.
#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

namespace srt::bench {

enum class Rows { model, flat, equal, sorted };

/// A time of slope * R + offset microseconds, where R is the time to only read the logits.
struct Line {
  double slope;
  double offset;

  [[nodiscard]] double at(double read) const { return slope * read + offset; }
  auto operator<=>(const Line&) const = default;
};

struct Parameters {
  float temperature = 1;
  std::int32_t top_k = 0;
  float top_p = 1;
  float min_p = 0;
};

struct Work {
  std::string name;
  Line line;
  std::vector<Parameters> parameters;  ///< One is passed as scalars; several cycle over the rows.
  const char* chain = "hf";
  Rows rows = Rows::model;

  [[nodiscard]] std::int32_t largest_top_k() const;
};

std::vector<Work> all_work();

enum class Scores { normal, rounded, equal, plateaus, sorted, clustered, periodic, masked };

struct SelectionWork {
  std::string name;
  Scores scores;

  [[nodiscard]] Line line(std::int64_t columns) const;
};

std::vector<SelectionWork> all_selection_work();

}  // namespace srt::bench
