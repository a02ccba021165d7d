#include "ops/convert.hpp"

#include <limits>

#include "spec/fields.hpp"

namespace srt::ops {

void require_feature(const Spec& spec, std::string_view field, Feature feature) {
  if (feature.is_on(spec)) return;
  fail(Fault::invalid_argument, "{} is set, but the spec's {} is off", field,
       feature_field(feature).name);
}

void refuse_parameter(const Spec& spec, std::string_view field, const ParameterRules& rules) {
  require_feature(spec, field, rules.feature);
  fail(Fault::invalid_argument, "{} is set, but the chain \"{}\" has no such stage", field,
       name_of(spec.chain));
}

void refuse_value(std::string_view field, float value, Range range) {
  const std::string low =
      fmt::format("{} {:g}", range.excludes_low ? "above" : "at least", range.low);
  reject(field, value,
         range.low == -kLargestFloat   ? "finite"
         : range.high == kLargestFloat ? "finite and " + low
         : range.excludes_low          ? fmt::format("{} and at most {:g}", low, range.high)
                                       : fmt::format("from {:g} to {:g}", range.low, range.high));
}

u32 batch_of(std::int64_t batch) {
  if (batch < 0 || batch > kMostOutputs) reject("batch", batch, "from 0 to 2^27 - 1");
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

u64 output_stride_of(std::string_view field, std::int64_t stride, u32 rows,
                     std::string_view width_name, u64 width) {
  if (stride != SAMPLING_RT_DENSE && stride < static_cast<std::int64_t>(width))
    reject(field, stride, fmt::format("at least {} ({})", width_name, width));
  return stride_of(field, stride, rows, width_name, width);
}

Element element_of(std::string_view field, sampling_rt_dtype dtype, bool real) {
  if (dtype == (real ? SAMPLING_RT_F32 : SAMPLING_RT_I32)) return Element::bits32;
  if (dtype == (real ? SAMPLING_RT_F64 : SAMPLING_RT_I64)) return Element::bits64;
  if (real && dtype == SAMPLING_RT_F16) return Element::f16;
  if (real && dtype == SAMPLING_RT_BF16) return Element::bf16;
  reject(fmt::format("{}.dtype", field), dtype,
         real ? "SAMPLING_RT_F32, SAMPLING_RT_F64, SAMPLING_RT_F16 or SAMPLING_RT_BF16"
              : "SAMPLING_RT_I32 or SAMPLING_RT_I64");
}

void refuse_unread(std::string_view field, bool is_set, std::string_view where) {
  if (is_set) fail(Fault::invalid_argument, "{} is set, but is not used {}", field, where);
}

Table table_of(std::string_view field, const sampling_rt_lists& lists, u32 rows,
               const ListRules& rules) {
  if (lists.width == 0) return {};
  if (lists.width < 0) reject(fmt::format("{}.width", field), lists.width, "0 or more");
  if (lists.data == nullptr && rows > 0)
    reject(fmt::format("{}.data", field), "null", "set, or the width 0");
  const Element element = element_of(field, lists.dtype, rules.elements == Elements::reals);
  if (element >= Element::f16)
    reject(fmt::format("{}.dtype", field), lists.dtype, "SAMPLING_RT_F32 or SAMPLING_RT_F64");
  const auto width = static_cast<u32>(lists.width);
  if (width > rules.most_width)
    reject(field, fmt::format("{} wide", width), fmt::format("at most {}", rules.most_width));
  const u64 stride = within(
      field, [&] { return stride_of("row_stride", lists.row_stride, rows, "the width", width); });
  return {lists.data, stride, width, element == Element::bits64};
}

}  // namespace srt::ops
