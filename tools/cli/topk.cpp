// sampling-rt topk.
#include <fmt/ranges.h>

#include <utility>

#include "common/error.hpp"
#include "common/text.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/device.hpp"
#include "tools/common/logits.hpp"

namespace srt::cli {
namespace {

/// Keeps the integers that a call's arrays point to.
class IntegerFiles {
 public:
  /// Whether the file is requests x n, with an element for each of `rows`.
  static bool is_by_row(const std::optional<std::string>& path, const char* name,
                        std::int64_t rows) {
    if (!path) return false;
    const tools::TensorLayout layout = tools::TensorFile(*path, {}, name).layout();
    return layout.shape.size() > 1 && std::cmp_equal(layout.bytes() / layout.type.bytes, rows);
  }

  sampling_rt_array read(const std::optional<std::string>& path, const char* name,
                         std::int64_t count, const char* unit) {
    if (!path) return {};
    tools::TensorFile file(*path, {}, name);
    const std::vector<std::int64_t>& values = kept_.emplace_back(tools::read_integers(file, name));
    if (std::ssize(values) != count) {
      file.refuse(fmt::format("it has {} {}, and must have {}, one for each {}", values.size(),
                              name, count, unit));
    }
    return sampling_rt::per_row(values.data());
  }

 private:
  std::vector<std::vector<std::int64_t>> kept_;
};

}  // namespace

int topk(const Common& common, const TopKCommand& command) {
  const tools::Logits scores = tools::Logits::read(command.scores, command.tensor, "scores");
  if (scores.rounded_from_f64)
    fmt::print(stderr, "note: the float64 scores are rounded to float32\n");
  sampling_rt::Spec spec =
      sampling_rt::Spec::topk(tools::public_dtype(scores.dtype), scores.vocab, command.k,
                              constant_named<Sort>("--sort", command.sort));
  spec.deterministic = command.deterministic ? 1 : 0;
  static_cast<void>(spec.to_json());  // Checks k, before room is made for it.
  if (scores.rows % command.rows_per_request != 0) {
    reject("--rows-per-request", command.rows_per_request,
           fmt::format("a divisor of the rows ({})", scores.rows));
  }
  if (scores.rows * command.k > SAMPLING_RT_MAX_OUTPUTS)
    reject("--k", command.k, "such that rows * k is at most 2^27 - 1");

  IntegerFiles files;
  std::vector<std::int32_t> indices(static_cast<std::size_t>(scores.rows * command.k));
  sampling_rt::TopKArgs args;
  args.scores = scores.data.data();
  args.batch = scores.rows;
  args.columns = scores.vocab;
  args.indices = indices.data();
  args.starts = files.read(command.starts, "starts", scores.rows, "row");
  args.ends = files.read(command.ends, "ends", scores.rows, "row");
  args.lengths_by_row = IntegerFiles::is_by_row(command.lengths, "lengths", scores.rows) ? 1 : 0;
  const std::int64_t sharing = args.lengths_by_row == 1 ? 1 : command.rows_per_request;
  args.lengths = files.read(command.lengths, "lengths", scores.rows / sharing,
                            sharing == 1 ? "row" : "request");
  if (scores.rows != 0) args.rows_per_request = command.rows_per_request;

  const sampling_rt::Runtime runtime = common.runtime();
  const Device device = choose_device(runtime, command.device);
  runtime.kernel(spec, device.number).topk_host(args);

  Json rows = Json::array();
  for (auto row = indices.begin(); row != indices.end(); row += command.k) {
    if (common.json) {
      rows.push_back(std::vector(row, row + command.k));
    } else {
      fmt::print("{}\n", fmt::join(row, row + command.k, " "));
    }
  }
  if (common.json) {
    Json result{{"device", device.name()}, {"indices", std::move(rows)}};
    result.update(modules_of(runtime));
    fmt::print("{}\n", one_line(result));
  }
  return 0;
}

}  // namespace srt::cli
