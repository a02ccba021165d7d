#include "cache/entry.hpp"

#include <bit>
#include <cstdint>
#include <cstring>

namespace srt::cache {
namespace {

constexpr std::array<char, 8> kMagic{'S', 'R', 'T', 'E', 'N', 'T', 'R', 'Y'};
constexpr std::uint32_t kVersion = 1;

struct Header {
  std::array<char, 8> magic;
  std::uint32_t version;
  std::uint32_t description_size;
  std::uint64_t payload_size;
  Address address;
};
static_assert(sizeof(Header) == 56 && std::endian::native == std::endian::little);

template <class T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace

std::string encode(const Address& address, const Entry& entry) {
  const Header header{kMagic, kVersion, static_cast<std::uint32_t>(entry.description.size()),
                      entry.payload.size(), address};
  std::string bytes(bytes_of(header));
  bytes.append(entry.description).append(entry.payload);
  return bytes.append(bytes_of(Digest::of(bytes)));
}

Entry decode(const Address& address, std::string_view bytes) {
  Header header{};
  if (bytes.size() < sizeof header + sizeof(Digest)) throw Damaged("it is too short");
  std::memcpy(&header, bytes.data(), sizeof header);
  if (header.magic != kMagic) throw Damaged("it is not a cache entry");
  if (header.version != kVersion) throw Damaged("its format version is not 1");

  const std::string_view checked = bytes.substr(0, bytes.size() - sizeof(Digest));
  const std::string_view body = checked.substr(sizeof header);
  if (header.description_size > body.size() ||
      header.payload_size != body.size() - header.description_size) {
    throw Damaged("its size is not the one it records");
  }
  if (bytes_of(Digest::of(checked)) != bytes.substr(checked.size())) {
    throw Damaged("its checksum does not match");
  }
  if (header.address != address) throw Damaged("it belongs to another key");
  return {std::string(body.substr(0, header.description_size)),
          std::string(body.substr(header.description_size))};
}

}  // namespace srt::cache
