#include "arguments.hpp"
#include "common/error.hpp"
#include "operations.hpp"
#include "runtime.hpp"
#include "shared/order.hpp"

namespace srt::python {
namespace {

void read_page_table(Arguments& given, sampling_rt::TopKArgs& args) {
  args.page_size = given.integer("page_size").value_or(1);
  args.page_table_rows = given.per_row("page_table_rows", kIntegerDtypes, args.batch);
  if (!given.has("page_table")) return;
  const Rows table = given.rows("page_table", {SAMPLING_RT_I32});
  args.page_table = static_cast<const std::int32_t*>(table.data);
  args.page_table_height = table.count;
  args.page_table_width = table.width;
  args.page_table_stride = table.stride;
}

}  // namespace

void topk(std::uintptr_t stream, const nb::dict& keywords) {
  Arguments given(keywords);
  const Rows scores = given.rows("scores", kScoreDtypes);
  if (scores.width < 1 || scores.width > kMaxVocab)
    reject("scores", fmt::format("{} columns wide", scores.width), "from 1 to 4194304");
  auto spec = sampling_rt::Spec::topk(scores.dtype, given.integer("vocab").value_or(scores.width),
                                      given.integer("k").value_or(0),
                                      given.choice("sort", {"none", "ascending", "value"}));
  spec.deterministic = given.flag("deterministic").value_or(true) ? 1 : 0;
  if (given.choice("ties", {"first", "last"}) == 1) spec.ties = SAMPLING_RT_TIES_LAST;
  if (spec.vocab < scores.width)
    reject("vocab", spec.vocab, fmt::format("at least the columns of scores ({})", scores.width));

  sampling_rt::TopKArgs args;
  args.scores = scores.data;
  args.batch = scores.count;
  args.columns = scores.width;
  args.row_stride = scores.stride;
  args.blocks_per_row = given.integer("blocks_per_row").value_or(0);
  args.ordinary_launch = given.flag("ordinary_launch").value_or(false) ? 1 : 0;

  const std::int64_t request_rows = given.integer("rows_per_request").value_or(1);
  if (request_rows < 1 || request_rows > kMaxVocab || args.batch % request_rows != 0) {
    reject("rows_per_request", request_rows,
           fmt::format("a divisor of the rows of scores ({})", args.batch));
  }
  args.rows_per_request = static_cast<std::int32_t>(request_rows);
  args.lengths = given.per_row("lengths", kIntegerDtypes, args.batch / request_rows);
  args.starts = given.per_row("starts", kIntegerDtypes, args.batch);
  args.ends = given.per_row("ends", kIntegerDtypes, args.batch);
  args.offsets = given.per_row("offsets", kIntegerDtypes, args.batch);
  read_page_table(given, args);

  Extents shape = scores.leading;
  shape.push_back(spec.k);
  const Output indices = given.dense("out", kIntegerDtypes, shape);
  args.indices = indices.data;
  args.index_dtype = indices.dtype;
  args.values = given.dense("values", {scores.dtype}, shape).data;
  args.status = given.status(scores.leading);
  run(spec, given.device(), stream, &sampling_rt::Kernel::topk, args);
}

}  // namespace srt::python
