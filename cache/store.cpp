#include "cache/store.hpp"

#include <unistd.h>

namespace srt::cache {
namespace {

constexpr const char* kLayout = "v1";

std::string file_name(const Address& address) { return address.key.hex() + ".module"; }

std::optional<StoredFile::Kind> kind_of(std::string_view suffix) {
  using enum StoredFile::Kind;
  if (suffix == ".module") return entry;
  if (suffix == ".damaged") return damaged;
  if (suffix == ".lock") return lock;
  if (suffix.starts_with(".module.") && suffix.ends_with(".tmp")) return temporary;
  return std::nullopt;
}

void list_family(const Folder& folder, const Digest& family, std::vector<StoredFile>& files) {
  constexpr std::size_t kKeyDigits = 32;
  for (const std::string& name : folder.names()) {
    const std::optional<Digest> key = Digest::parse(name.substr(0, kKeyDigits));
    if (!key) continue;
    const auto kind = kind_of(name.substr(kKeyDigits));
    const auto status = folder.status(name);
    if (!kind || !status) continue;
    const auto modified = std::chrono::system_clock::from_time_t(status->st_mtim.tv_sec) +
                          std::chrono::nanoseconds(status->st_mtim.tv_nsec);
    files.push_back(
        {*kind, {family, *key}, name, static_cast<std::uint64_t>(status->st_size), modified});
  }
}

}  // namespace

std::optional<Entry> Store::load(const Address& address) const {
  const std::optional<Folder> folder = open_family(address.family);
  if (!folder) return std::nullopt;
  const std::optional<std::string> bytes = folder->read(file_name(address), kLargestEntry);
  if (!bytes) return std::nullopt;
  return decode(address, *bytes);
}

std::vector<Address> Store::entries_of(const Digest& family) const {
  std::vector<StoredFile> files;
  if (const auto folder = open_family(family)) list_family(*folder, family, files);
  std::vector<Address> addresses;
  for (const StoredFile& file : files) {
    if (file.kind == StoredFile::Kind::entry) addresses.push_back(file.address);
  }
  return addresses;
}

std::vector<StoredFile> Store::files() const {
  std::vector<StoredFile> files;
  const std::optional<Folder> layout = open_layout();
  if (!layout) return files;
  for (const std::string& name : layout->names()) {
    const std::optional<Digest> family = Digest::parse(name);
    const auto status = layout->status(name);
    if (!family || !status || !S_ISDIR(status->st_mode)) continue;
    if (const auto folder = layout->child(name)) list_family(*folder, *family, files);
  }
  return files;
}

void Store::check_trust() const { static_cast<void>(open_layout()); }

std::filesystem::path Store::path_of(const Address& address) const {
  return root_ / kLayout / address.family.hex() / file_name(address);
}

void Store::save(const Address& address, const Entry& entry) const {
  const std::string bytes = encode(address, entry);
  despite_pruning(
      [&] { create_family(address.family).write_atomically(file_name(address), bytes); });
}

std::optional<LockFile> Store::lock(const Address& address,
                                    std::chrono::duration<double> patience) const {
  return LockFile::acquire([store = *this, address] { return store.create_family(address.family); },
                           address.key.hex() + ".lock", patience);
}

void Store::mark_used(const Address& address) const {
  if (const auto folder = open_family(address.family)) folder->try_touch(file_name(address));
}

void Store::set_aside(const Address& address) const {
  if (const auto folder = open_family(address.family)) {
    folder->try_rename(file_name(address), address.key.hex() + ".damaged");
  }
}

bool Store::remove(const StoredFile& file) const {
  const std::string family = file.address.family.hex();
  const std::optional<Folder> layout = open_layout();
  if (!layout) return true;
  if (const auto folder = layout->child(family)) {
    if (file.kind != StoredFile::Kind::lock) {
      folder->remove(file.name);
    } else if (!LockFile::remove_if_free(*folder, file.name)) {
      return false;
    }
  }
  layout->try_remove_folder(family);
  return true;
}

std::optional<Folder> Store::open_below_root(std::initializer_list<std::string> names) const {
  bool is_shared = false;  // The other members of the group then own some of what is inside.
  const auto check = [&](const Folder& folder) {
    if (trust_ == Trust::any_folder) return;
    const struct stat status = folder.status();
    if ((status.st_mode & S_IWOTH) != 0) throw Untrusted(folder.path().string(), std::nullopt);
    is_shared = is_shared || ((status.st_mode & S_IWGRP) != 0 &&
                              (status.st_gid == ::getegid() || ::group_member(status.st_gid) != 0));
    if (!is_shared && status.st_uid != ::geteuid() && status.st_uid != 0)
      throw Untrusted(folder.path().string(), status.st_uid);
  };
  std::optional<Folder> folder = Folder::open(root_);
  for (const std::string& name : names) {
    if (!folder) return std::nullopt;
    check(*folder);
    folder = folder->child(name);
  }
  if (folder) check(*folder);
  return folder;
}

std::optional<Folder> Store::open_layout() const { return open_below_root({kLayout}); }

std::optional<Folder> Store::open_family(const Digest& family) const {
  return open_below_root({kLayout, family.hex()});
}

Folder Store::create_family(const Digest& family) const {
  return Folder::create(root_).create_child(kLayout).create_child(family.hex());
}

}  // namespace srt::cache
