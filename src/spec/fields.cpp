// A spec from the C struct, from JSON, and to JSON. Each type of value has one overload for each.
#include "spec/fields.hpp"

#include "common/error.hpp"
#include "common/json.hpp"
#include "common/text.hpp"
#include "common/units.hpp"
#include "spec/manifest.hpp"

namespace srt {
namespace {

constexpr Spec kDefaults{};

template <class Value>
using As = std::type_identity<Value>;

// From a field of the C struct. Nothing if it was left unset.

template <HasChoices Enum>
std::optional<Enum> from_c(As<Enum> /*type*/, const char* name, std::int32_t given) {
  return choice_numbered<Enum>(name, given);
}

std::optional<Dtype> from_c(As<std::optional<Dtype>> /*type*/, const char* name,
                            std::int32_t given) {
  return given == 0 ? std::nullopt : from_c(As<Dtype>{}, name, given);
}

std::optional<bool> from_c(As<bool> /*type*/, const char* name, std::int32_t given) {
  return flag(name, given);
}

std::optional<std::int64_t> from_c(As<u32> /*type*/, const char* /*name*/, std::int64_t given) {
  return given;
}

std::optional<Chain> from_c(As<Chain> /*type*/, const char* /*name*/, const char* given) {
  return given == nullptr ? std::nullopt : std::optional(chain_as_given(given));
}

// From a JSON value, as text.

template <HasChoices Enum>
Enum from_text(As<Enum> /*type*/, const char* name, const std::string& text) {
  return choice_named<Enum>(name, lower_case(text));
}

Dtype from_text(As<Dtype> /*type*/, const char* /*name*/, const std::string& text) {
  return parse_dtype(text);
}

Dtype from_text(As<std::optional<Dtype>> /*type*/, const char* name, const std::string& text) {
  return within(name, [&] { return parse_dtype(text); });
}

bool from_text(As<bool> /*type*/, const char* name, const std::string& text) {
  return parse_switch(name, text);
}

std::int64_t from_text(As<u32> /*type*/, const char* name, const std::string& text) {
  return whole_number(name, text);
}

Chain from_text(As<Chain> /*type*/, const char* /*name*/, const std::string& text) {
  return chain_as_given(text);
}

// To a JSON value.

template <class Value>
Json json_of(const Value& value) {
  if constexpr (std::is_arithmetic_v<Value>) {
    return value;
  } else {
    return name_of(value);
  }
}

Json json_of(const std::optional<Dtype>& dtype) { return dtype ? json_of(*dtype) : Json(); }

template <class Value, class Given, class Read>
void assign(Spec& spec, const SpecField<Value, Given>& field, const Read& read) {
  if constexpr (std::is_same_v<Value, bool>) {
    field.member.set(spec, read);
  } else if constexpr (std::is_same_v<Value, u32>) {
    spec.*field.member = field.rules.narrow(spec, read);
  } else {
    spec.*field.member = read;
  }
  // A chain is at its default only when none is given.
  if (!field.rules.applies(spec) &&
      (std::is_same_v<Value, Chain> || field.of(spec) != field.of(kDefaults))) {
    fail(Fault::invalid_argument, "{} is set, but a {} spec has no such field", field.name,
         name_of(spec.op));
  }
}

}  // namespace

std::vector<std::string_view> spec_field_names() {
  std::vector<std::string_view> names;
  for_each_row(kSpecFields, [&](const auto& field) { names.emplace_back(field.name); });
  return names;
}

sampling_rt_spec default_spec() {
  sampling_rt_spec spec{};
  for_each_row(kSpecFields, [&]<class Value, class Given>(const SpecField<Value, Given>& field) {
    if (field.rules.required(kDefaults)) return;
    if constexpr (HasChoices<Value>) spec.*field.given = choice_of(field.of(kDefaults)).constant;
    if constexpr (std::is_arithmetic_v<Value>) spec.*field.given = field.of(kDefaults);
  });
  return spec;
}

Spec spec_of(const sampling_rt_spec& given) {
  Spec spec;
  for_each_row(kSpecFields, [&]<class Value, class Given>(const SpecField<Value, Given>& field) {
    if (const auto read = from_c(As<Value>{}, field.name, given.*field.given))
      assign(spec, field, *read);
  });
  return canonical(spec);
}

Spec spec_from_json(const Json& given) {
  check_fields("a spec", given, spec_field_names());
  Spec spec;
  for_each_row(kSpecFields, [&]<class Value, class Given>(const SpecField<Value, Given>& field) {
    if (!given.contains(field.name) && !field.rules.required(spec)) return;
    const std::string text = text_of(field.name, field_of(given, field.name));
    assign(spec, field, from_text(As<Value>{}, field.name, text));
  });
  return canonical(spec);
}

Json to_json(const Spec& spec) {
  Json json = Json::object();
  for_each_row(kSpecFields, [&](const auto& field) {
    const auto value = field.of(spec);
    if (field.rules.applies(spec) &&
        (value != field.of(kDefaults) || field.rules.always_written(spec)))
      json[field.name] = json_of(value);
  });
  return json;
}

std::string describe_spec(const Json& spec) {
  std::string text;
  for (const auto& [name, value] : spec.items()) {
    if (!text.empty()) text += ' ';
    if (name != "op" && name != "dtype") text += name + '=';
    text += value.is_string() ? value.get<std::string>() : one_line(value);
  }
  return text;
}

}  // namespace srt
