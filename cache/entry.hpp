// The bytes of one cache entry. docs/cache.md has the layout.
#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>
#include <string_view>

#include "cache/digest.hpp"

namespace srt::cache {

/// Entries that can stand in for one another share a family, and so a folder.
struct Address {
  Digest family;
  Digest key;

  bool operator==(const Address&) const = default;
};

struct Entry {
  std::string description;  ///< What the payload is. The store does not read it.
  std::string payload;
};

/// No entry is larger, so a larger file is refused unread.
constexpr std::size_t kLargestEntry = std::size_t{64} << 20;

/// The bytes are not those that were stored at this address; the message says how.
class Damaged : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

std::string encode(const Address& address, const Entry& entry);

/// Throws Damaged unless `bytes` is exactly what `encode` gave for `address`.
Entry decode(const Address& address, std::string_view bytes);

}  // namespace srt::cache
