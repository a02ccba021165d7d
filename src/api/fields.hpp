// From the fields of an operation's public arguments to those of its call.
#pragma once

#include "api/structs.hpp"
#include "ops/kernel.hpp"

namespace srt::api {

void check_op(const Spec& spec, Op op);

/// Refuses a field that the call would not read.
void refuse_unread(std::string_view field, bool is_set, std::string_view where);

u32 batch_of(std::int64_t batch);
u32 count_of(std::string_view field, std::int64_t count, std::int64_t most);
bool is_wide(std::string_view field, sampling_rt_dtype dtype);

/// Between `rows` rows of `width` elements.
u64 stride_of(std::string_view field, std::int64_t stride, u32 rows, std::string_view width_name,
              u64 width);

template <class Args>
ops::Route route_of(const Args& args) {
  return {args.blocks_per_row, flag("ordinary_launch", args.ordinary_launch)};
}

enum class Elements { ids, reals };

Table table_of(std::string_view field, const sampling_rt_lists& lists, u32 rows,
               Elements elements = Elements::ids);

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

}  // namespace srt::api
