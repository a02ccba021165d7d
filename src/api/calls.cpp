#include "api/calls.hpp"

#include <limits>

#include "api/structs.hpp"

namespace srt::api {
namespace {

void check_op(const Spec& spec, Op op) {
  if (spec.op != op) reject("the spec's op", name_of(spec.op), name_of(op));
}

u32 batch_of(std::int64_t batch) {
  if (batch < 0 || batch > ops::kMostOutputs) reject("batch", batch, "from 0 to 2^27 - 1");
  return static_cast<u32>(batch);
}

u32 count_of(std::string_view field, std::int64_t count, std::int64_t most) {
  if (count < 1 || count > most) reject(field, count, fmt::format("from 1 to {}", most));
  return static_cast<u32>(count);
}

bool is_wide(std::string_view field, sampling_rt_dtype dtype) {
  if (dtype != SAMPLING_RT_I32 && dtype != SAMPLING_RT_I64)
    reject(field, dtype, "SAMPLING_RT_I32 or SAMPLING_RT_I64");
  return dtype == SAMPLING_RT_I64;
}

template <class Parameter, class Scalar>
Parameter parameter_of(std::string_view field, Scalar scalar, const sampling_rt_array& array) {
  constexpr bool kReal = std::is_floating_point_v<Scalar>;
  const auto value = static_cast<decltype(Parameter::scalar)>(scalar);
  if (array.data == nullptr) return {nullptr, value, false, false};
  const bool wide = array.dtype == (kReal ? SAMPLING_RT_F64 : SAMPLING_RT_I64);
  if (!wide && array.dtype != (kReal ? SAMPLING_RT_F32 : SAMPLING_RT_I32)) {
    reject(fmt::format("{}.dtype", field), array.dtype,
           kReal ? "SAMPLING_RT_F32 or SAMPLING_RT_F64" : "SAMPLING_RT_I32 or SAMPLING_RT_I64");
  }
  if (array.single != 0 && array.single != 1)
    reject(fmt::format("{}.single", field), array.single, "0 or 1");
  return {array.data, value, wide, array.single == 0};
}

u64 stride_of(std::string_view field, std::int64_t stride, u32 rows, std::string_view width_name,
              u32 width) {
  if (stride == SAMPLING_RT_DENSE) return width;
  if (stride != 0 && stride < width)
    reject(field, stride, fmt::format("at least {} ({}), or 0 to repeat a row", width_name, width));
  constexpr std::int64_t kMostElements = std::numeric_limits<std::int64_t>::max() / 8;
  if (rows > 1 && stride > kMostElements / rows)
    reject(field, stride, "small enough for the rows to fit in memory");
  return static_cast<u64>(stride);
}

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

ops::SampleCall call_of(const Spec& spec, const sampling_rt_sample_args* given) {
  const sampling_rt_sample_args args = read(given);
  check_op(spec, Op::sample);
  const u32 batch = batch_of(args.batch);
  if (args.draws < 1 || args.draws > ops::kMostOutputs ||
      args.batch * args.draws > ops::kMostOutputs) {
    reject("draws", args.draws, "at least 1, with batch * draws at most 2^27 - 1");
  }
  return {{.logits = args.logits,
           .row_stride = stride_of("row_stride", args.row_stride, batch, "the vocab", spec.vocab),
           .tokens = args.tokens,
           .status = args.status,
           .marks = nullptr,
           .batch = batch,
           .draws = static_cast<u32>(args.draws),
           .wide_tokens = is_wide("token_dtype", args.token_dtype),
           .temperature =
               parameter_of<RealParameter>("temperatures", args.temperature, args.temperatures),
           .top_k = parameter_of<IntegerParameter>("top_ks", args.top_k, args.top_ks),
           .top_p = parameter_of<RealParameter>("top_ps", args.top_p, args.top_ps),
           .min_p = parameter_of<RealParameter>("min_ps", args.min_p, args.min_ps),
           .seed = parameter_of<IntegerParameter>("seeds", args.seed, args.seeds),
           .position = parameter_of<IntegerParameter>("positions", args.position, args.positions)},
          args.blocks_per_row};
}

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
          args.blocks_per_row};
}

}  // namespace srt::api
