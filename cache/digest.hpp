// A 128-bit hash, for naming entries and for noticing damage. It is not cryptographic.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace srt::cache {

struct Digest {
  std::array<unsigned char, 16> bytes{};

  /// XXH3-128, most significant byte first.
  static Digest of(std::string_view data);

  /// Of a sequence. Moving a boundary between two parts changes the digest.
  static Digest of_parts(const std::vector<std::string_view>& parts);

  /// From exactly 32 lower-case hexadecimal digits.
  static std::optional<Digest> parse(std::string_view hex);

  [[nodiscard]] std::string hex() const;

  bool operator==(const Digest&) const = default;
};

}  // namespace srt::cache
