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

/// Checks the structure in a pass of its own. nlohmann's parser with a callback searches a parent
/// at the end of each of its children, which is quadratic.
class Inspector : public nlohmann::json_sax<Json> {
 public:
  Inspector(std::size_t deepest, std::size_t most_fields)
      : deepest_(deepest), most_fields_(most_fields) {}

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_object(std::size_t /*size*/) override { return open(); }
  bool start_array(std::size_t /*size*/) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& name) override {
    if (!fields_.back().insert(name).second)
      fail(Fault::invalid_argument, "it has the field {} twice", shown(name));
    if (fields_.back().size() > most_fields_)
      fail(Fault::invalid_argument, "it has an object with over {} fields", most_fields_);
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const Json::exception& error) override {
    const std::string_view message = error.what();  // After a bracketed code, it says where.
    fault = message.substr(message.find(']') + 2, 300);
    fault_position = position;
    return false;
  }

  std::string fault;
  std::size_t fault_position = 0;  ///< From 1.

 private:
  bool open() {
    if (fields_.size() >= deepest_)
      fail(Fault::invalid_argument, "it is nested more than {} deep", deepest_);
    fields_.emplace_back();
    return true;
  }

  bool close() {
    fields_.pop_back();
    return true;
  }

  std::size_t deepest_;
  std::size_t most_fields_;
  std::vector<std::set<std::string>> fields_;  ///< Of each object or array that is open.
};

/// An object that keeps its order is searched for each new field, so its fields are limited.
Inspector small_json_inspector() { return {8, 256}; }

void inspect(std::string_view text, Inspector inspector) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff") ||
      text.substr(0, 2).find('\0') != std::string_view::npos) {
    fail(Fault::invalid_argument, "it is UTF-16 or not text; save it as UTF-8");
  }
  if (!Json::sax_parse(text, &inspector))
    fail(Fault::invalid_argument, "it is not JSON: {}", inspector.fault);
}

}  // namespace

Json parse_json(std::string_view text) {
  inspect(text, small_json_inspector());
  return Json::parse(text);
}

nlohmann::json parse_large_json(std::string_view text) {
  inspect(text, {32, SIZE_MAX});
  return nlohmann::json::parse(text);
}

bool is_unfinished_json(std::string_view text) {
  Inspector inspector = small_json_inspector();
  return !Json::sax_parse(text, &inspector) && inspector.fault_position > text.size();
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
