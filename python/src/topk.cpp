#include "arguments.hpp"
#include "common/error.hpp"
#include "operations.hpp"
#include "runtime.hpp"

namespace srt::python {
namespace {

/// An array of several axes with an element for each row has each row's own length.
void read_lengths(Arguments& given, const Extents& rows, sampling_rt::TopKArgs& args) {
  if (!given.has("lengths")) return;
  const View lengths = given.array("lengths", kIntegerDtypes);
  const std::int64_t each = args.rows_per_request;
  args.lengths_by_row = lengths.shape.size() > 1 && lengths.size() == args.batch ? 1 : 0;
  Extents shape = args.lengths_by_row == 1 || each == 1 ? rows : Extents{args.batch / each};
  if (args.lengths_by_row == 1 && rows.size() == 1 && (each == 1 || lengths.shape.back() == each))
    shape.assign(lengths.shape.begin(), lengths.shape.end());
  args.lengths = Arguments::per_row("lengths", lengths, shape);
}

void read_page_table(Arguments& given, const Extents& rows, sampling_rt::TopKArgs& args) {
  args.page_size = given.integer("page_size").value_or(1);
  args.page_table_rows = given.per_row("page_table_rows", kIntegerDtypes, rows);
  if (!given.has("page_table")) return;
  const Rows table = given.rows("page_table", {SAMPLING_RT_I32});
  args.page_table = static_cast<const std::int32_t*>(table.data);
  args.page_table_height = table.count;
  args.page_table_width = table.width;
  args.page_table_stride = table.stride;
}

Keywords topk_keywords() {
  return Keywords(Op::topk, "scores")
      .add(takes::kArray, {"lengths", "starts", "ends", "offsets", "page_table", "page_table_rows"})
      .add(takes::kOutput, {"out", "values", "status"})
      .add(takes::kInteger,
           {"k", "max_k", "page_size", "rows_per_request", "vocab", "blocks_per_row"})
      .add(takes::kFlag, {"ordinary_launch"});
}

void topk(std::uintptr_t stream, const nb::dict& keywords) {
  Arguments given(keywords);
  const Rows scores = given.flat_rows("scores", kScoreDtypes);
  if (scores.width < 1 || scores.width > SAMPLING_RT_MAX_VOCAB)
    reject("scores", fmt::format("{} columns wide", scores.width), "from 1 to 4194304");
  const std::int64_t k = given.integer("k").value_or(0);
  const std::int64_t max_k = given.integer("max_k").value_or(k);
  if (max_k != k && (max_k < k || max_k > SAMPLING_RT_MAX_SELECTED))
    reject("max_k", max_k, fmt::format("from k ({}) to {}", k, SAMPLING_RT_MAX_SELECTED));
  sampling_rt::Spec spec(scores.dtype, given.integer("vocab").value_or(scores.width), max_k);
  read_spec_keywords(given, Op::topk, spec);
  if (spec.vocab < scores.width)
    reject("vocab", spec.vocab, fmt::format("at least the columns of scores ({})", scores.width));

  sampling_rt::TopKArgs args;
  args.scores = scores.data;
  args.batch = scores.count;
  args.columns = scores.width;
  args.row_stride = scores.stride;
  args.k = k;
  args.blocks_per_row = given.integer("blocks_per_row").value_or(0);
  args.ordinary_launch = given.flag("ordinary_launch").value_or(false) ? 1 : 0;

  const std::int64_t request_rows = given.integer("rows_per_request").value_or(1);
  if (request_rows < 1 || request_rows > SAMPLING_RT_MAX_VOCAB || args.batch % request_rows != 0) {
    reject("rows_per_request", request_rows,
           fmt::format("a divisor of the rows of scores ({})", args.batch));
  }
  args.rows_per_request = static_cast<std::int32_t>(request_rows);
  const Extents& rows = scores.leading;
  read_lengths(given, rows, args);
  args.starts = given.per_row("starts", kIntegerDtypes, rows);
  args.ends = given.per_row("ends", kIntegerDtypes, rows);
  args.offsets = given.per_row("offsets", kIntegerDtypes, rows);
  read_page_table(given, rows, args);

  const Output indices = given.spaced("out", kIntegerDtypes, rows, k);
  args.indices = indices.data;
  args.index_dtype = indices.dtype;
  args.index_row_stride = indices.row_stride;
  const Output values = given.spaced("values", {scores.dtype}, rows, k);
  args.values = values.data;
  args.value_row_stride = values.row_stride;
  args.status = given.status(rows);
  run(spec, given, stream, &sampling_rt::Kernel::topk, args);
}

}  // namespace

const Operation kTopK{Op::topk, topk_keywords, topk};

}  // namespace srt::python
