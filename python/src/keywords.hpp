// An operation's keywords. Those that are rows of the library's tables are listed and read from
// those rows.
#pragma once

#include <fmt/ranges.h>

#include "arguments.hpp"
#include "common/error.hpp"
#include "ops/inputs.hpp"
#include "spec/fields.hpp"

namespace srt::python {

/// What a keyword takes. _torch_ops.py makes its schemas from these.
namespace takes {
constexpr const char* kArray = "array";
constexpr const char* kOutput = "output";
constexpr const char* kReal = "real";
constexpr const char* kInteger = "integer";
constexpr const char* kRealOrArray = "real or array";
constexpr const char* kIntegerOrArray = "integer or array";
constexpr const char* kText = "text";
constexpr const char* kFlag = "flag";
}  // namespace takes

class Keywords {
 public:
  /// `first` is the array whose device and stream a call takes. It adds the fields of the spec.
  Keywords(Op op, const char* first) {
    add(takes::kArray, {first});
    for_each_row(kSpecFields, [&]<class Value, class Given>(const SpecField<Value, Given>& field) {
      if (field.rules.is_keyword && field.rules.applies({.op = op}))
        add(std::is_same_v<Value, bool> ? takes::kFlag : takes::kText, {field.name});
    });
  }

  Keywords& add(const char* kind, std::initializer_list<const char*> names) {
    for (const char* name : names) kinds_[name] = kind;
    return *this;
  }

  template <class... Rows>
  Keywords& add(const std::tuple<Rows...>& inputs) {
    for_each_row(inputs, [&]<class Input>(const Input& input) {
      if constexpr (ops::IsList<Input>) {
        add(takes::kArray, {input.keyword()});
        if (input.lengths.name != nullptr) add(takes::kArray, {input.lengths.keyword});
      } else {
        const bool real = std::is_floating_point_v<decltype(input.off)>;
        add(real ? takes::kRealOrArray : takes::kIntegerOrArray, {input.name});
      }
    });
    return *this;
  }

  /// From each name to what it takes.
  [[nodiscard]] const nb::dict& kinds() const { return kinds_; }

 private:
  nb::dict kinds_;
};

/// Sets the fields of `spec` that are keywords of its operation.
inline void read_spec_keywords(const Arguments& given, Op op, sampling_rt_spec& spec) {
  spec.op = choice_of(op).constant;
  for_each_row(kSpecFields, [&]<class Value, class Given>(const SpecField<Value, Given>& field) {
    if (!field.rules.is_keyword || !field.rules.applies({.op = op})) return;
    Given& target = spec.*field.given;
    if constexpr (std::is_same_v<Value, bool>) {
      if (const std::optional<bool> on = given.flag(field.name)) target = *on ? 1 : 0;
    } else if constexpr (std::is_same_v<Value, Chain>) {
      target = given.text(field.name);
    } else if constexpr (HasChoices<Value>) {
      if (const char* text = given.text(field.name))
        target = constant_named<Value>(field.name, text);
    }
  });
}

/// Refuses a parameter that is on without a keyword that it needs.
inline void require_needs(const Arguments& given, const char* name,
                          const ops::ParameterRules& rules) {
  const std::span needs(rules.needs.begin(), std::ranges::find(rules.needs, nullptr));
  if (needs.empty() || std::ranges::any_of(needs, [&](auto other) { return given.has(other); }))
    return;
  reject(name, "set",
         fmt::format("off without {}{}", fmt::join(needs, " or "),
                     rules.feature ? "; pass that, even if it is empty" : ""));
}

inline Dtypes dtypes_of(ops::Elements elements) {
  return elements == ops::Elements::reals   ? kRealDtypes
         : elements == ops::Elements::words ? kWordDtypes
                                            : kIntegerDtypes;
}

/// Whether a list has lengths, and they have a list to go with.
template <class Input>
bool reads_lengths(const Arguments& given, const Input& list) {
  const char* other = list.lengths.also_for;
  return list.lengths.name != nullptr &&
         (given.has(list.keyword()) || (other != nullptr && given.has(other)));
}

/// The most rows that an array has among a table's inputs that go by slot, or 0 if none is an
/// array.
template <class Inputs>
std::int64_t slots_in(Arguments& given, const Inputs& inputs) {
  std::int64_t most = 0;
  const auto count_elements = [&](const char* name, Dtypes dtypes) {
    if (given.has_array(name)) most = std::max(most, given.array(name, dtypes).size());
  };
  for_each_row(inputs, [&]<class Input>(const Input& input) {
    if constexpr (ops::IsList<Input>) {
      if (reads_lengths(given, input)) count_elements(input.lengths.keyword, kIntegerDtypes);
      if (!given.has(input.keyword())) return;
      most = std::max(most, given.rows(input.keyword(), dtypes_of(input.rules.elements)).count);
    } else if (!input.rules.by_row) {
      using Scalar = decltype(input.off);
      count_elements(input.name, std::is_floating_point_v<Scalar> ? kParameterDtypes
                                 : std::is_signed_v<Scalar>       ? kIntegerDtypes
                                                                  : kBitsDtypes);
    }
  });
  return most;
}

/// Reads a table's inputs for a batch of the shape `rows`, or for `slots` unless that is 0. A list
/// turns its feature on in `spec`.
template <class Inputs, class Args>
void read_inputs(Arguments& given, const Inputs& inputs, const Extents& rows, std::int64_t slots,
                 Args& args, sampling_rt_spec& spec) {
  const std::int64_t batch = product(rows);
  const std::int64_t count = slots != 0 ? slots : batch;
  for_each_row(inputs, [&]<class Input>(const Input& input) {
    if constexpr (ops::IsList<Input>) {
      if (reads_lengths(given, input))
        args.*input.lengths.array =
            given.per_row(input.lengths.keyword, kIntegerDtypes, {&count, 1});
      if (!given.has(input.keyword())) return;
      args.*input.lists =
          given.lists(input.keyword(), dtypes_of(input.rules.elements), count,
                      input.rules.needs_two_axes && !rows.empty() ? kMany : kOneOrMany);
      if (input.rules.feature) spec.*feature_field(input.rules.feature).given = 1;
    } else {
      if (!given.has(input.name)) return;
      given.parameter(input.name, input.rules.by_row ? batch : count, args.*input.scalar,
                      args.*input.array);
      if (ops::is_off(input, args.*input.scalar) && (args.*input.array).data == nullptr) return;
      // The library knows the vocab, and so whether such a number is on.
      if (input.rules.counts_tokens && (args.*input.array).data == nullptr) return;
      require_needs(given, input.name, input.rules);
      if (input.rules.feature) spec.*feature_field(input.rules.feature).given = 1;
    }
  });
}

}  // namespace srt::python
