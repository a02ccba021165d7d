// From the fields of an operation's public arguments to those of its call.
#pragma once

#include "common/error.hpp"
#include "ops/inputs.hpp"
#include "ops/kernel.hpp"

namespace srt::ops {

/// Refuses a field that the call would not read.
void refuse_unread(std::string_view field, bool is_set, std::string_view where);

/// Refuses a field that is set, if the spec lacks its `feature`.
void require_feature(const Spec& spec, std::string_view field, Feature feature);

/// For a parameter that is on, though the spec does not allow that.
[[noreturn]] void refuse_parameter(const Spec& spec, std::string_view field,
                                   const ParameterRules& rules);

[[noreturn]] void refuse_value(std::string_view field, float value, Range range);

inline void require_within(std::string_view field, float value, Range range) {
  if (!range.contains(value)) refuse_value(field, value, range);
}

u32 batch_of(std::int64_t batch);
u32 count_of(std::string_view field, std::int64_t count, std::int64_t most);
bool is_wide(std::string_view field, sampling_rt_dtype dtype);

/// Between `rows` rows of `width` elements.
u64 stride_of(std::string_view field, std::int64_t stride, u32 rows, std::string_view width_name,
              u64 width);

/// The same for an output, whose rows cannot repeat.
u64 output_stride_of(std::string_view field, std::int64_t stride, u32 rows,
                     std::string_view width_name, u64 width);

template <class Args>
Route route_of(const Args& args) {
  return {args.blocks_per_row, flag("ordinary_launch", args.ordinary_launch)};
}

Table table_of(std::string_view field, const sampling_rt_lists& lists, u32 rows,
               const ListRules& rules = {});

Element element_of(std::string_view field, sampling_rt_dtype dtype, bool real);

template <class Parameter, class Scalar>
Parameter parameter_of(std::string_view field, Scalar scalar, const sampling_rt_array& array) {
  const auto value = static_cast<decltype(Parameter::scalar)>(scalar);
  if (array.data == nullptr) return Parameter::of(value);
  const Element element = element_of(field, array.dtype, Parameter::kReal);
  if (array.single < SAMPLING_RT_PER_ROW || array.single > SAMPLING_RT_REPEATED)
    reject(fmt::format("{}.single", field), array.single, "0, 1 or 2");
  return {array.data, value, element, array.single == SAMPLING_RT_PER_ROW};
}

}  // namespace srt::ops
