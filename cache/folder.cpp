#include "cache/folder.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <random>
#include <system_error>

#include "cache/entry.hpp"

namespace srt::cache {
namespace {

[[noreturn]] void fail(const char* action, const std::filesystem::path& path, int error = errno) {
  throw std::system_error(error, std::generic_category(), action + (" " + path.string()));
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

bool write_all(const Descriptor& file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(file.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(static_cast<std::size_t>(written));
  }
  return true;
}

std::optional<Folder> Folder::open_at(int parent, const char* name, int flags,
                                      std::filesystem::path path) {
  Descriptor descriptor(::openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC | flags));
  if (descriptor) return Folder(std::move(descriptor), std::move(path));
  if (errno != ENOENT) fail("cannot open the folder", path);
  return std::nullopt;
}

std::optional<Folder> Folder::open(const std::filesystem::path& path) {
  return open_at(AT_FDCWD, path.c_str(), 0, path);
}

Folder Folder::create(const std::filesystem::path& path) {
  std::filesystem::path prefix;
  for (const auto& part : path) {
    prefix /= part;
    if (::access(prefix.c_str(), F_OK) == 0) continue;
    if (::mkdir(prefix.c_str(), S_IRWXU) != 0 && errno != EEXIST) fail("cannot make", prefix);
  }
  std::optional<Folder> folder = open(path);
  if (!folder) fail("cannot open the folder", path, ENOENT);
  return std::move(*folder);
}

std::optional<Folder> Folder::child(const std::string& name) const {
  return open_at(descriptor_.get(), name.c_str(), O_NOFOLLOW, path_ / name);
}

Folder Folder::create_child(const std::string& name) const {
  if (::mkdirat(descriptor_.get(), name.c_str(), permissions()) != 0 && errno != EEXIST) {
    fail("cannot make", path_ / name);
  }
  std::optional<Folder> folder = child(name);
  if (!folder) fail("cannot open the folder", path_ / name, ENOENT);
  return std::move(*folder);
}

std::optional<std::string> Folder::read(const std::string& name, std::size_t largest) const {
  const Descriptor file = try_open(name);
  if (!file && errno == ENOENT) return std::nullopt;
  if (!file && errno == ELOOP) throw Damaged("it is a link");
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) fail("cannot read", path_ / name);
  if (!S_ISREG(status.st_mode)) throw Damaged("it is not a plain file");
  if (static_cast<std::size_t>(status.st_size) > largest) throw Damaged("it is too large");

  std::string bytes(static_cast<std::size_t>(status.st_size), '\0');
  std::size_t filled = 0;
  while (filled < bytes.size()) {
    const ssize_t got = ::read(file.get(), bytes.data() + filled, bytes.size() - filled);
    if (got == 0) break;
    if (got < 0 && errno != EINTR) fail("cannot read", path_ / name);
    if (got > 0) filled += static_cast<std::size_t>(got);
  }
  bytes.resize(filled);
  return bytes;
}

void Folder::write_atomically(const std::string& name, std::string_view bytes) const {
  std::random_device random;
  const std::string temporary =
      name + "." + std::to_string(random()) + std::to_string(random()) + ".tmp";
  const int at = descriptor_.get();
  const Descriptor file(::openat(at, temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                 permissions() & DEFFILEMODE));
  if (!file) fail("cannot write in", path_);
  if (!write_all(file, bytes) || ::fsync(file.get()) != 0 ||
      ::renameat(at, temporary.c_str(), at, name.c_str()) != 0) {
    const int error = errno;
    ::unlinkat(at, temporary.c_str(), 0);
    fail("cannot write", path_ / name, error);
  }
}

Descriptor Folder::open_or_create(const std::string& name) const {
  Descriptor file(::openat(descriptor_.get(), name.c_str(),
                           O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
                           permissions() & DEFFILEMODE));
  if (!file) fail("cannot open", path_ / name);
  return file;
}

Descriptor Folder::try_open(const std::string& name) const {
  // O_NONBLOCK, or a named pipe in the file's place would hang the open.
  return Descriptor(
      ::openat(descriptor_.get(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
}

std::vector<std::string> Folder::names() const {
  const int own = ::openat(descriptor_.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (own < 0 && errno == ENOENT) return {};
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(own < 0 ? nullptr : ::fdopendir(own),
                                                    ::closedir);
  if (!listing) fail("cannot list", path_);
  std::vector<std::string> names;
  while (const dirent* item = ::readdir(listing.get())) names.emplace_back(item->d_name);
  std::ranges::sort(names);
  return names;
}

std::optional<struct stat> Folder::status(const std::string& name) const {
  struct stat status{};
  if (::fstatat(descriptor_.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0) return status;
  if (errno != ENOENT) fail("cannot read", path_ / name);
  return std::nullopt;
}

void Folder::remove(const std::string& name) const {
  if (::unlinkat(descriptor_.get(), name.c_str(), 0) == 0 || errno == ENOENT) return;
  if (errno != EISDIR) fail("cannot remove", path_ / name);
  try_remove_folder(name);  // What is inside is not the store's.
}

void Folder::try_remove(const std::string& name) const noexcept {
  ::unlinkat(descriptor_.get(), name.c_str(), 0);
}

void Folder::try_remove_folder(const std::string& name) const noexcept {
  ::unlinkat(descriptor_.get(), name.c_str(), AT_REMOVEDIR);
}

void Folder::try_rename(const std::string& from, const std::string& to) const noexcept {
  ::renameat(descriptor_.get(), from.c_str(), descriptor_.get(), to.c_str());
}

void Folder::try_touch(const std::string& name) const noexcept {
  ::utimensat(descriptor_.get(), name.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
}

struct stat Folder::status() const {
  struct stat status{};
  if (::fstat(descriptor_.get(), &status) != 0) fail("cannot read", path_);
  return status;
}

}  // namespace srt::cache
