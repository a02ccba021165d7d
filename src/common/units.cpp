#include "common/units.hpp"

#include <fmt/chrono.h>

#include <charconv>
#include <map>

#include "common/error.hpp"
#include "common/text.hpp"

namespace srt {
namespace {

/// A number that is not negative, times its unit, and no more than `largest`.
std::optional<double> quantity(std::string_view text, const std::map<std::string, double>& units,
                               double largest) {
  double number = 0;
  const auto parsed =
      std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed);
  if (parsed.ec != std::errc{}) return std::nullopt;
  const auto unit = units.find(lower_case(trimmed({parsed.ptr, text.end()})));
  if (unit == units.end() || !(number >= 0 && number * unit->second <= largest))
    return std::nullopt;
  return number * unit->second;
}

}  // namespace

std::uint64_t parse_size(std::string_view field, std::string_view text) {
  const auto bytes = quantity(text,
                              {{"", 1},
                               {"b", 1},
                               {"k", 0x1p10},
                               {"kib", 0x1p10},
                               {"kb", 1e3},
                               {"m", 0x1p20},
                               {"mib", 0x1p20},
                               {"mb", 1e6},
                               {"g", 0x1p30},
                               {"gib", 0x1p30},
                               {"gb", 1e9},
                               {"t", 0x1p40},
                               {"tib", 0x1p40},
                               {"tb", 1e12}},
                              0x1p60);
  if (!bytes) reject(field, in_quotes(text), "a size such as 512MiB or 2GB");
  return static_cast<std::uint64_t>(*bytes);
}

std::chrono::duration<double> parse_duration(std::string_view field, std::string_view text) {
  constexpr double kCentury = 3.2e9;
  const auto seconds = quantity(
      text, {{"", 1}, {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}, {"w", 604800}}, kCentury);
  if (!seconds) reject(field, in_quotes(text), "a time such as 90s, 15m, 12h or 30d");
  return std::chrono::duration<double>(*seconds);
}

bool parse_switch(std::string_view field, std::string_view text) {
  const std::string word = lower_case(text);
  if (word == "1" || word == "true" || word == "yes" || word == "on") return true;
  if (word == "0" || word == "false" || word == "no" || word == "off") return false;
  reject(field, in_quotes(text), "true or false, or 1 or 0");
}

unsigned parse_threads(std::string_view field, std::string_view text) {
  const std::string_view digits = trimmed(text);
  unsigned threads = 0;
  const char* end = std::from_chars(digits.begin(), digits.end(), threads).ptr;
  if (end != digits.end() || threads < 1 || threads > 1024)
    reject(field, in_quotes(text), "a whole number from 1 to 1024");
  return threads;
}

std::string size_name(std::uint64_t bytes) {
  const auto size = static_cast<double>(bytes);
  return size < 0x1p20 ? fmt::format("{:.0f} KiB", size / 0x1p10)
                       : fmt::format("{:.1f} MiB", size / 0x1p20);
}

std::string time_name(std::chrono::system_clock::time_point time) {
  const auto ms = std::chrono::floor<std::chrono::milliseconds>(time.time_since_epoch()).count();
  return fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(ms / 1000), ms % 1000);
}

}  // namespace srt
