#include "cache/store.hpp"

#include "cache/folder.hpp"

namespace srt::cache {
namespace {

constexpr const char* kLayout = "v1";

std::string file_name(const Address& address) { return address.key.hex() + ".module"; }

}  // namespace

std::optional<Entry> Store::load(const Address& address) const {
  std::optional<Folder> folder = Folder::open(root_);
  if (folder) folder = folder->child(kLayout);
  if (folder) folder = folder->child(address.family.hex());
  if (!folder) return std::nullopt;
  const std::optional<std::string> bytes = folder->read(file_name(address), kLargestEntry);
  if (!bytes) return std::nullopt;
  return decode(address, *bytes);
}

void Store::save(const Address& address, const Entry& entry) const {
  Folder::create(root_)
      .create_child(kLayout)
      .create_child(address.family.hex())
      .write_atomically(file_name(address), encode(address, entry));
}

std::filesystem::path Store::path_of(const Address& address) const {
  return root_ / kLayout / address.family.hex() / file_name(address);
}

}  // namespace srt::cache
