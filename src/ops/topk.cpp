#include "ops/topk.hpp"

#include "cpu/topk.hpp"
#include "ops/convert.hpp"

namespace srt::ops {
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

TopK::TopK(const Spec& spec, const sampling_rt_topk_args& args) : route(route_of(args)) {
  const u32 batch = batch_of(args.batch);
  const u32 columns = count_of("columns", args.columns, spec.vocab);
  const u32 k = args.k == 0 ? spec.k : count_of("k", args.k, spec.k);
  const u32 request_rows = count_of("rows_per_request", args.rows_per_request, kMostOutputs);
  if (batch % request_rows != 0)
    reject("batch", batch, fmt::format("a multiple of rows_per_request ({})", request_rows));
  const bool has_lengths = args.lengths.data != nullptr;
  if (has_lengths && args.ends.data != nullptr) reject("ends", "set", "null when lengths is set");
  const bool by_row = flag("lengths_by_row", args.lengths_by_row);
  refuse_unread("lengths_by_row", by_row && !has_lengths && batch > 0, "without lengths");
  refuse_unread("value_row_stride",
                args.value_row_stride != SAMPLING_RT_DENSE && args.values == nullptr && batch > 0,
                "without values");
  if (request_rows != 1 && !has_lengths &&
      (args.page_table == nullptr || args.page_table_rows.data != nullptr)) {
    reject("rows_per_request", request_rows, "1 unless lengths or a page table is by request");
  }
  const auto integers = parameter_of<IntegerParameter, i64>;
  params = {
      .scores = args.scores,
      .row_stride = stride_of("row_stride", args.row_stride, batch, "columns", columns),
      .indices = args.indices,
      .values = args.values,
      .index_stride = output_stride_of("index_row_stride", args.index_row_stride, batch, "k", k),
      .value_stride = output_stride_of("value_row_stride", args.value_row_stride, batch, "k", k),
      .status = args.status,
      .marks = nullptr,
      .batch = batch,
      .columns = columns,
      .k = k,
      .rows_per_request = request_rows,
      .rows_per_limit = has_lengths && !by_row ? request_rows : 1,
      .wide_indices = is_wide("index_dtype", args.index_dtype),
      .limit_is_length = has_lengths,
      .start = integers("starts", 0, args.starts),
      .limit =
          has_lengths ? integers("lengths", 0, args.lengths) : integers("ends", columns, args.ends),
      .offset = integers("offsets", 0, args.offsets),
      .table_row = integers("page_table_rows", 0, args.page_table_rows),
      .table = page_table_of(args)};
}

Arrays TopK::arrays(const Spec& spec) {
  const u32 rows = params.batch;
  const u32 score_bytes = size_of(spec.dtype);
  Arrays arrays;
  arrays.add("scores", params.scores, {score_bytes, params.columns, rows, params.row_stride},
             Need::required);
  arrays.add("starts", params.start, rows);
  arrays.add(params.limit_is_length ? "lengths" : "ends", params.limit,
             rows / params.rows_per_limit);
  arrays.add("offsets", params.offset, rows);
  arrays.add("page_table_rows", params.table_row, rows);
  if (PageTable& table = params.table; table.pages != nullptr) {
    arrays.add("page_table", table.pages,
               {sizeof(i32), table.row_tokens / table.page_size, table.rows, table.row_stride});
  }
  arrays.add("indices", params.indices,
             {params.wide_indices ? 8U : 4U, params.k, rows, params.index_stride}, Need::required);
  arrays.add("values", params.values, {score_bytes, params.k, rows, params.value_stride});
  arrays.add("status", params.status, {sizeof(u32), rows});
  return arrays;
}

void TopK::run_on_cpu(const Spec& spec, const cpu::Settings& settings) const {
  cpu::topk(spec, params, settings);
}

void TopK::launch(const Spec& spec, const OnGpu& gpu, CUstream stream) const {
  // A row's tiles are counted from the aligned address at or before it.
  const u64 bytes = size_of(spec.dtype);
  const bool aligned = (reinterpret_cast<u64>(params.scores) | params.row_stride * bytes) % 16 == 0;
  const u32 tiles = divide_up(params.columns + (aligned ? 0 : 7), kTileTokens);
  const bool is_short = tiles <= kWarps && gpu.for_short_rows;
  const u32 planned = is_short ? 1 : split_rows(params.batch, tiles / 4, gpu.capacity);
  const u32 warps = power_of_two_from(lesser(tiles, kWarps));
  const bool held = tiles <= kWarps * route.blocks_or(planned);
  gpu.launch(
      is_short ? *gpu.for_short_rows : gpu.function, params.batch, planned,
      held ? BlockSize{warps * 32, spec.topk_shape(gpu.arch).shared_bytes(warps)} : gpu.full_block,
      route, stream, &params);
}

}  // namespace srt::ops
