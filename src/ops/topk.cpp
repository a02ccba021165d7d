#include "ops/topk.hpp"

#include "cpu/topk.hpp"
#include "ops/arguments.hpp"

namespace srt::ops {
namespace {

void check_topk(const Spec& spec, const TopKParams& params) {
  check_array("starts", params.start);
  check_array(params.limit_is_length ? "lengths" : "ends", params.limit);
  check_array("offsets", params.offset);
  check_array("page_table_rows", params.table_row);
  check_pointer("page_table", params.table.pages, sizeof(i32));
  if (params.batch == 0) return;
  check_required("scores", params.scores, size_of(spec.dtype));
  check_required("indices", params.indices, params.wide_indices ? 8 : 4);
  check_pointer("values", params.values, size_of(spec.dtype));
  check_pointer("status", params.status, sizeof(u32));
}

}  // namespace

u32 plan_blocks_per_row(const TopKParams& params, Capacity capacity) {
  return split_rows(params.batch, divide_up(params.columns, kShortRow), capacity);
}

void topk(const Kernel& kernel, TopKCall call, CUstream stream) {
  TopKParams& params = call.params;
  check_topk(kernel.spec, params);
  check_route(kernel, call.route, stream);
  params.marks = kernel.marks;
  if (!kernel.gpu) return cpu::topk(kernel.spec, params);
  const OnGpu& gpu = *kernel.gpu;
  gpu.launch(params.batch, plan_blocks_per_row(params, gpu.capacity), call.route, stream, &params);
}

void topk_host(const Kernel& kernel, TopKCall call) {
  TopKParams& params = call.params;
  if (!kernel.gpu || params.batch == 0) return topk(kernel, call, nullptr);
  check_topk(kernel.spec, params);

  Staging staging(kernel.gpu->context);
  const u64 element_bytes = size_of(kernel.spec.dtype);
  const u32 rows = params.batch;
  staging.input(params.scores, ((rows - 1) * params.row_stride + params.columns) * element_bytes);
  staging.parameter(params.limit, params.limit_is_length ? rows / params.rows_per_request : rows);
  for (IntegerParameter* integer : {&params.start, &params.offset, &params.table_row})
    staging.parameter(*integer, rows);
  if (PageTable& table = params.table; table.pages != nullptr) {
    const u64 entries = (table.rows - 1) * table.row_stride + table.row_tokens / table.page_size;
    staging.input(table.pages, entries * sizeof(i32));
  }
  const u64 slots = u64{rows} * kernel.spec.k;
  staging.output(params.indices, slots * (params.wide_indices ? 8 : 4));
  staging.output(params.values, slots * element_bytes);
  staging.output(params.status, rows * sizeof(u32));
  topk(kernel, call, nullptr);
  staging.finish();
}

}  // namespace srt::ops
