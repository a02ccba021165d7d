#include "api/fields.hpp"

#include <limits>

namespace srt::api {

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

u64 stride_of(std::string_view field, std::int64_t stride, u32 rows, std::string_view width_name,
              u64 width) {
  if (stride == SAMPLING_RT_DENSE) return width;
  if (stride != 0 && stride < static_cast<std::int64_t>(width))
    reject(field, stride, fmt::format("at least {} ({}), or 0 to repeat a row", width_name, width));
  constexpr std::int64_t kMostElements = std::numeric_limits<std::int64_t>::max() / 8;
  if (rows > 1 && stride > kMostElements / rows)
    reject(field, stride, "small enough for the rows to fit in memory");
  return static_cast<u64>(stride);
}

void refuse_unread(std::string_view field, bool is_set, std::string_view where) {
  if (is_set) fail(Fault::invalid_argument, "{} is set, but is not used {}", field, where);
}

Table table_of(std::string_view field, const sampling_rt_lists& lists, u32 rows,
               Elements elements) {
  if (lists.width == 0) return {};
  if (lists.width < 0) reject(fmt::format("{}.width", field), lists.width, "0 or more");
  if (lists.data == nullptr && rows > 0)
    reject(fmt::format("{}.data", field), "null", "set, or the width 0");
  const sampling_rt_array array{lists.data, lists.dtype, 0};
  const bool wide = elements == Elements::ids
                        ? parameter_of<IntegerParameter>(field, 0, array).wide
                        : parameter_of<RealParameter>(field, 0.0F, array).wide;
  const auto width = static_cast<u32>(lists.width);
  const u64 stride = within(
      field, [&] { return stride_of("row_stride", lists.row_stride, rows, "the width", width); });
  return {lists.data, stride, width, wide};
}

}  // namespace srt::api
