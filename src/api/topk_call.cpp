#include "api/calls.hpp"
#include "api/fields.hpp"

namespace srt::api {
namespace {

PageTable page_table_of(const sampling_rt_topk_args& args) {
  if (args.page_table == nullptr) {
    if (args.page_table_height != 0 || args.page_table_width != 0 || args.page_size != 1 ||
        args.page_table_stride != SAMPLING_RT_DENSE || args.page_table_rows.data != nullptr) {
      reject("page_table", "null", "set when its size, stride, rows or page_size are");
    }
    return {};
  }
  const u32 page_size = count_of("page_size", args.page_size, kLargestInt32);
  const u32 width = count_of("page_table_width", args.page_table_width, kLargestInt32 / page_size);
  const u32 height = count_of("page_table_height", args.page_table_height, kLargestInt32);
  const std::int64_t requests = args.batch / args.rows_per_request;
  if (args.page_table_rows.data == nullptr && height < requests) {
    reject("page_table_height", height,
           fmt::format("at least the requests ({}), without page_table_rows", requests));
  }
  return {args.page_table,
          stride_of("page_table_stride", args.page_table_stride, height, "page_table_width", width),
          height, page_size, width * page_size};
}

}  // namespace

ops::TopKCall call_of(const Spec& spec, const sampling_rt_topk_args* given) {
  const sampling_rt_topk_args args = read(given);
  check_op(spec, Op::topk);
  const u32 batch = batch_of(args.batch);
  const u32 columns = count_of("columns", args.columns, spec.vocab);
  const u32 request_rows = count_of("rows_per_request", args.rows_per_request, ops::kMostOutputs);
  if (batch % request_rows != 0)
    reject("batch", batch, fmt::format("a multiple of rows_per_request ({})", request_rows));
  const bool has_lengths = args.lengths.data != nullptr;
  if (has_lengths && args.ends.data != nullptr) reject("ends", "set", "null when lengths is set");
  if (request_rows != 1 && !has_lengths &&
      (args.page_table == nullptr || args.page_table_rows.data != nullptr)) {
    reject("rows_per_request", request_rows, "1 unless lengths or a page table is by request");
  }
  const auto integers = parameter_of<IntegerParameter, i64>;
  return {{.scores = args.scores,
           .row_stride = stride_of("row_stride", args.row_stride, batch, "columns", columns),
           .indices = args.indices,
           .values = args.values,
           .status = args.status,
           .marks = nullptr,
           .batch = batch,
           .columns = columns,
           .rows_per_request = request_rows,
           .wide_indices = is_wide("index_dtype", args.index_dtype),
           .limit_is_length = has_lengths,
           .start = integers("starts", 0, args.starts),
           .limit = has_lengths ? integers("lengths", 0, args.lengths)
                                : integers("ends", columns, args.ends),
           .offset = integers("offsets", 0, args.offsets),
           .table_row = integers("page_table_rows", 0, args.page_table_rows),
           .table = page_table_of(args)},
          route_of(args)};
}

}  // namespace srt::api
