// What an operation does with a table of ops/inputs.hpp: convert its rows, check them, list them.
#pragma once

#include "ops/arrays.hpp"
#include "ops/convert.hpp"

namespace srt::ops {

template <class Inputs, class Args, class Params>
void convert_inputs(const Inputs& inputs, const Args& args, u32 rows, Params& params) {
  for_each_row(inputs, [&]<class Input>(const Input& input) {
    auto& member = params.*input.member;
    if constexpr (IsList<Input>) {
      member = table_of(input.name, args.*input.lists, rows, input.rules);
      if (const auto& lengths = input.lengths; lengths.name != nullptr)
        params.*lengths.member =
            parameter_of<IntegerParameter>(lengths.name, 0, args.*lengths.array);
    } else {
      member = parameter_of<std::remove_reference_t<decltype(member)>>(
          input.array_name, args.*input.scalar, args.*input.array);
    }
  });
}

/// An array turns a parameter on whatever it holds, since the host cannot see its values.
template <class Input, class Params>
bool is_on(const Input& input, const Params& params, u32 vocab) {
  const auto& given = params.*input.member;
  using Scalar = decltype(given.scalar);
  if (given.array != nullptr) return true;
  if (input.rules.counts_tokens)
    return given.scalar > 0 && given.scalar < static_cast<Scalar>(vocab);
  return !is_off(input, given.scalar);
}

/// The name of a table's first parameter that is on, or null.
template <class Inputs, class Params>
const char* first_on(const Inputs& inputs, const Params& params, u32 vocab) {
  const char* name = nullptr;
  for_each_row(inputs, [&]<class Input>(const Input& input) {
    if constexpr (!IsList<Input>) {
      if (name == nullptr && is_on(input, params, vocab)) name = input.name;
    }
  });
  return name;
}

/// Refuses invalid scalars and what the spec lacks, and adds the arrays to `arrays`. They have
/// `rows` rows, but for a parameter that stays by row, which has `batch`.
template <class Inputs, class Params>
void check_inputs(const Inputs& inputs, const Spec& spec, u32 rows, u32 batch, Params& params,
                  Arrays& arrays) {
  for_each_row(inputs, [&]<class Input>(const Input& input) {
    auto& member = params.*input.member;
    if constexpr (IsList<Input>) {
      if (member.width != 0) require_feature(spec, input.name, input.rules.feature);
      if (const auto& lengths = input.lengths;
          lengths.name != nullptr && (params.*lengths.member).array != nullptr) {
        require_feature(spec, lengths.name, input.rules.feature);
        arrays.add(lengths.name, params.*lengths.member, rows);
      }
      arrays.add(input.name, member, rows);
    } else {
      require_within(input.name, static_cast<float>(member.scalar), input.rules.range);
      if (!allows(spec, input.rules) && is_on(input, params, spec.vocab))
        refuse_parameter(spec, input.name, input.rules);
      arrays.add(input.name, member, input.rules.by_row ? batch : rows);
    }
  });
}

}  // namespace srt::ops
