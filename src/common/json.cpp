#include "common/json.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "common/error.hpp"
#include "common/text.hpp"

namespace srt {
namespace {

/// Levenshtein's.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == to[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

Json parse_json(std::string_view text, int deepest) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff") ||
      text.substr(0, 2).find('\0') != std::string_view::npos) {
    fail(Fault::invalid_argument, "it is UTF-16 or not text; save it as UTF-8");
  }
  constexpr std::size_t kMostFields =
      4096;  // Objects keep their order, so each new field is a search.
  std::vector<std::set<std::string>> open;
  const auto watch = [&](int depth, Json::parse_event_t event, Json& value) {
    if (depth > deepest) fail(Fault::invalid_argument, "it is nested more than {} deep", deepest);
    if (event == Json::parse_event_t::object_start) open.emplace_back();
    if (event == Json::parse_event_t::object_end) open.pop_back();
    if (event != Json::parse_event_t::key) return true;
    if (!open.back().insert(value.get<std::string>()).second)
      fail(Fault::invalid_argument, "it has the field {} twice", shown(value));
    if (open.back().size() > kMostFields)
      fail(Fault::invalid_argument, "it has an object with over {} fields", kMostFields);
    return true;
  };
  try {
    return Json::parse(text, watch);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();  // After a bracketed code, it says where.
    fail(Fault::invalid_argument, "it is not JSON: {}", message.substr(message.find(']') + 2, 300));
  }
}

void check_name(std::string_view what, std::string_view name,
                const std::vector<std::string_view>& known) {
  if (std::ranges::find(known, name) != known.end()) return;
  const std::string typed = lower_case(name.substr(0, 64));
  const std::vector<std::string> words = split(typed, '_');
  const auto distance = [&](std::string_view candidate) {
    const bool is_one_word = std::ranges::count(words, candidate) != 0;  // As "k" is of "top_k".
    return is_one_word ? 0 : edit_distance(typed, candidate);
  };
  fail(Fault::invalid_argument, "unknown {} {}; did you mean \"{}\"? The {}s are {}", what,
       in_quotes(name), std::ranges::min(known, {}, distance), what, fmt::join(known, ", "));
}

void check_fields(std::string_view what, const Json& object,
                  const std::vector<std::string_view>& known) {
  if (!object.is_object()) reject(what, shown(object), "an object");
  for (const auto& item : object.items()) check_name("field", item.key(), known);
}

const Json& field_of(const Json& object, const char* name) {
  const auto value = object.find(name);
  if (value == object.end()) fail(Fault::invalid_argument, "{} is missing", name);
  return *value;
}

std::string shown(const Json& value) {
  constexpr std::size_t kLongest = 80;
  const std::string text = one_line(value);
  return printable(text.substr(0, kLongest)) + (text.size() > kLongest ? "..." : "");
}

}  // namespace srt
