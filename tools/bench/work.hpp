// What the benchmark measures, and the lines that each piece of work is held to.
#pragma once

#include <sampling_rt/sampling_rt.h>

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/options.hpp"

namespace srt::bench {

/// `model` is recorded or model-like. `one_flat` is the same, but for the first row of each batch.
enum class Rows { model, flat, equal, sorted, one_flat };

const char* name_of(Rows rows);

struct Launch {
  std::int64_t blocks_per_row = 0;
  bool early = false;  ///< Each call may overlap the end of the one before it.

  void apply_to(auto& args) const {
    args.blocks_per_row = blocks_per_row;
    args.ordinary_launch = early ? 0 : 1;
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
  bool in_every_cell = false;  ///< Otherwise the cells may meet a line on average.

  auto operator<=>(const Bar&) const = default;
};

enum class Ids {
  uniform,
  favoured,  ///< One in four is among the row's best tokens.
  zipf,      ///< Over the first 40,000 tokens.
  distinct,  ///< None repeats until all have occurred.
  same,
};

struct List {
  std::int32_t length = 0;
  Ids ids = Ids::uniform;
  std::int32_t buffer = 0;  ///< Unless it is 0, the list is this wide, and comes with lengths.

  [[nodiscard]] std::int32_t width() const { return buffer != 0 ? buffer : length; }
};

enum class Mask {
  none,
  half,    ///< Each row has its own, which allows half of the tokens. Not for `verify`.
  unused,  ///< Masks are passed, and no row picks one.
};

/// How many words of each input a row uses. A bias has that many ids, and as many values.
struct UsedWords {
  std::int64_t mask = 0;
  std::int64_t bias = 0;
  std::int64_t prompt = 0;
  std::int64_t output = 0;
};

/// What each request brings beside its logits.
struct Extras {
  Mask mask = Mask::none;
  List bias = {};
  List prompt = {};
  List output = {};
  bool dense = false;  ///< The history comes as a bitmask and counts.
  float repetition = 1;
  float frequency = 0;
  float presence = 0;
  bool penalties_by_row = false;
  bool reads_output = false;  ///< Even with no penalty.

  [[nodiscard]] bool has_history() const { return dense || prompt.width() + output.width() != 0; }
  [[nodiscard]] bool has_penalties() const {
    return repetition != 1 || frequency != 0 || presence != 0;
  }

  [[nodiscard]] UsedWords used_words(std::int64_t vocab) const;

  /// Of the mask and the lists that a row uses. R counts them.
  [[nodiscard]] std::size_t used_bytes(std::int64_t vocab) const;
};

struct Parameters {
  float temperature = 1;
  std::int32_t top_k = 0;
  float top_p = 1;
  float min_p = 0;
};

// The synthetic grid and a server's traffic have these in common.
constexpr Bar kSmall{{1.15, 6}, {1.05, 3}};
constexpr Bar kVerifying{{2, 25}, {1.25, 10}};
constexpr Parameters kUsual{.top_k = 50, .top_p = 0.9F};
constexpr Parameters kTopP{.top_p = 0.95F};

struct Work {
  std::string name = {};
  Bar bar;
  std::vector<Parameters> parameters =
      {};  ///< One is passed as scalars; several cycle over the rows.
  const char* chain = "hf";
  Rows rows = Rows::model;
  Op op = Op::sample;
  Extras extras = {};
  std::optional<std::int32_t> logprobs = {};  ///< Raw ones, with this many of the first tokens.
  bool entropy = false;
  std::optional<std::int32_t> kept = {};  ///< The whole kept set, and this many of its ids.
  Rule rule = Rule::rejection;
  bool sums_drafts = false;  ///< Their probabilities are then read whole, and R counts them.
  std::int64_t drafts = 4;
  bool tree = false;           ///< A binary one, in place of a chain.
  bool every_feature = false;  ///< Its module has them all, whichever it uses.
  bool recorded = false;       ///< It is timed only on a recording.
  std::int32_t draw_version = 1;
  /// Turns on extra stages, or edits that read the history in order. The spec follows from that.
  void (*add_stages)(sampling_rt_sample_args&) = nullptr;
  std::vector<std::int64_t> vocabs = {};  ///< If not the grid's; likewise the next.
  std::vector<std::int64_t> batches = {};

  [[nodiscard]] std::int32_t largest_top_k() const;
  [[nodiscard]] std::int64_t rows_each() const { return op == Op::verify ? drafts + 1 : 1; }

  [[nodiscard]] const Parameters& parameters_of(std::int64_t row) const {
    return parameters[static_cast<std::size_t>(row) % parameters.size()];
  }
};

std::vector<Work> all_work();

/// Names the work as part of `group`, and has it drawn from a recording with version 2.
std::vector<Work> on_recorded_rows(const std::string& group, std::vector<Work> work);

/// The part of all the work which stands for a server's traffic.
std::vector<Work> serving_work();

/// The part that has extra stages, or reads the history in order.
std::vector<Work> stage_work();

/// Requests of any kind, each at one of these sizes. A request depends only on the sizes, the seed
/// and its place.
std::vector<Work> random_work(std::int64_t count, std::uint64_t seed,
                              const std::vector<std::int64_t>& vocabs,
                              const std::vector<std::int64_t>& batches);

/// The same work with every row at `temperature`, except that greedy rows stay greedy.
Work at_temperature(Work work, float temperature);

enum class Scores { normal, rounded, equal, plateaus, sorted, clustered, periodic, masked };

struct SelectionWork {
  std::string name;
  Scores scores;
  std::vector<std::string> dtypes = {"f32"};  ///< Unless the grid names its own; likewise the rest.
  std::vector<std::int64_t> columns = {8192, 32768, 131072, 1048576};
  std::vector<std::int64_t> batches = {1, 8, 64, 128};
  std::vector<std::int64_t> ks = {512, 1024, 2048};

  [[nodiscard]] Bar bar(std::int64_t length) const;
};

std::vector<SelectionWork> all_selection_work();

}  // namespace srt::bench
