// What the benchmark measures, and the lines that each piece of work is held to.
#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "shared/options.hpp"

namespace srt::bench {

enum class Rows { model, flat, equal, sorted };

struct Launch {
  std::int64_t blocks_per_row = 0;
  bool ordinary = false;

  void apply_to(auto& args) const {
    args.blocks_per_row = blocks_per_row;
    args.ordinary_launch = ordinary ? 1 : 0;
  }
};

/// A time of slope * R + offset microseconds, where R is the time to only read the logits.
struct Line {
  double slope;
  double offset;

  [[nodiscard]] double at(double read) const { return slope * read + offset; }
  [[nodiscard]] Line times(double factor) const { return {factor * slope, factor * offset}; }
  auto operator<=>(const Line&) const = default;
};

struct Bar {
  Line must;  ///< The exit status rests on this one.
  Line goal;

  auto operator<=>(const Bar&) const = default;
};

constexpr std::int64_t kDrafts = 4;

// Of work that is prepared.
constexpr float kRepetitionPenalty = 1.1F;
constexpr float kFrequencyPenalty = 0.2F;
constexpr float kPresencePenalty = 0.3F;

struct Parameters {
  float temperature = 1;
  std::int32_t top_k = 0;
  float top_p = 1;
  float min_p = 0;
};

struct Work {
  std::string name;
  Bar bar;
  std::vector<Parameters> parameters;  ///< One is passed as scalars; several cycle over the rows.
  const char* chain = "hf";
  Rows rows = Rows::model;
  Op op = Op::sample;
  bool prepared = false;  ///< Each row has a mask, a bias and a history of its own.
  std::int32_t top_logprobs = 0;
  Rule rule = Rule::rejection;
  bool sums_drafts = false;  ///< Their probabilities are then read whole, and R counts them.

  [[nodiscard]] std::int32_t largest_top_k() const;
  [[nodiscard]] std::int64_t rows_each() const { return op == Op::verify ? kDrafts + 1 : 1; }

  [[nodiscard]] const Parameters& parameters_of(std::int64_t row) const {
    return parameters[static_cast<std::size_t>(row) % parameters.size()];
  }
};

std::vector<Work> all_work();

/// The same work with every row at `temperature`, except that greedy rows stay greedy.
Work at_temperature(Work work, float temperature);

enum class Scores { normal, rounded, equal, plateaus, sorted, clustered, periodic, masked };

struct SelectionWork {
  std::string name;
  Scores scores;

  [[nodiscard]] Bar bar(std::int64_t columns) const;
};

std::vector<SelectionWork> all_selection_work();

}  // namespace srt::bench
