// Text that came from a user, made safe to show, and the process's environment.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace srt {

/// One line of JSON. Bytes that are not UTF-8 are replaced, so this never throws.
std::string one_line(const nlohmann::ordered_json& value);

/// In double quotes, with control characters escaped, and cut short if it is long.
std::string in_quotes(std::string_view text);

/// With every control character but the newline escaped, so that a terminal shows it as it is.
std::string printable(std::string_view text);

std::string lower_case(std::string_view text);
std::string upper_case(std::string_view text);

/// Without the spaces, tabs and line ends at either end.
std::string_view trimmed(std::string_view text);

/// The pieces between separators, each trimmed. Empty pieces are kept.
std::vector<std::string> split(std::string_view text, char separator);

/// Nothing if the variable is unset or empty.
std::optional<std::string> environment(const char* name);

}  // namespace srt
