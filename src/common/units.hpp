// Sizes and times as people write them. `field` names the setting in an error.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace srt {

/// "1048576", "512M", "1.5 GiB" or "2GB". KB, MB, GB and TB count in thousands, the others in
/// 1024s.
std::uint64_t parse_size(std::string_view field, std::string_view text);

/// "90" (seconds), "90s", "15m", "12h", "30d" or "2w".
std::chrono::duration<double> parse_duration(std::string_view field, std::string_view text);

/// 1, true, yes or on; 0, false, no or off.
bool parse_switch(std::string_view field, std::string_view text);

/// From 1 to 1024.
unsigned parse_threads(std::string_view field, std::string_view text);

std::string size_name(std::uint64_t bytes);

/// As "2026-01-31T12:00:00.000Z".
std::string time_name(std::chrono::system_clock::time_point time);

}  // namespace srt
