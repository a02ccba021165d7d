// Reading JSON that people wrote or edited.
#pragma once

#include <nlohmann/json.hpp>
#include <string_view>
#include <vector>

namespace srt {

using Json = nlohmann::ordered_json;

/// Takes a UTF-8 byte-order mark. Refuses UTF-16, a repeated field, over 8 levels, and an object of
/// over 256 fields. A failure is Fault::invalid_argument, and says where.
Json parse_json(std::string_view text);

/// The same for what other programs wrote: 32 levels, and any number of fields, in no order.
nlohmann::json parse_large_json(std::string_view text);

/// Whether the text's only fault is that it ends too soon.
bool is_unfinished_json(std::string_view text);

/// Refuses a name that is not one of `known`, and suggests the nearest. `what` is as "field".
void check_name(std::string_view what, std::string_view name,
                const std::vector<std::string_view>& known);

/// Refuses what is not an object with only `known` fields. `what` is as "a spec".
void check_fields(std::string_view what, const Json& object,
                  const std::vector<std::string_view>& known);

/// Refuses an object that lacks the field.
const Json& field_of(const Json& object, const char* name);

/// A value for a message: on one line, and cut short if it is long.
std::string shown(const Json& value);

}  // namespace srt
