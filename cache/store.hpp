// A folder of entries: <root>/v1/<family>/<key>.module. It knows nothing of what they hold.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <vector>

#include "cache/entry.hpp"
#include "cache/lock.hpp"

namespace srt::cache {

/// A stranger can write to a folder of the store, and so plant an entry. The message is its path.
class Untrusted : public std::runtime_error {
 public:
  Untrusted(const std::string& path, std::optional<uid_t> other_owner)
      : std::runtime_error(path), owner(other_owner) {}

  std::optional<uid_t> owner;  ///< Nothing if anyone can write to it.
};

/// With `no_strangers`, a folder is not world-writable, and is this user's or root's, or is in a
/// store that one of this user's groups may write to.
enum class Trust { any_folder, no_strangers };

/// A file that the store made, told by its name. No other file is ever listed or removed.
struct StoredFile {
  enum class Kind { entry, damaged, lock, temporary };

  Kind kind;
  Address address;
  std::string name;
  std::uint64_t bytes;
  std::chrono::system_clock::time_point last_use;
};

/// Safe from many threads and processes. File system failures are std::system_error.
class Store {
 public:
  explicit Store(std::filesystem::path root, Trust trust = Trust::any_folder)
      : root_(std::move(root)), trust_(trust) {}

  // These write nothing.

  /// Nothing if there is no such entry. Throws Damaged if there is one that fails its check.
  [[nodiscard]] std::optional<Entry> load(const Address& address) const;

  [[nodiscard]] std::vector<Address> entries_of(const Digest& family) const;
  [[nodiscard]] std::vector<StoredFile> files() const;

  /// Throws Untrusted if a look-up would.
  void check_trust() const;

  [[nodiscard]] std::filesystem::path path_of(const Address& address) const;
  [[nodiscard]] const std::filesystem::path& root() const { return root_; }

  // These write.

  void save(const Address& address, const Entry& entry) const;
  [[nodiscard]] std::optional<LockFile> lock(const Address& address,
                                             std::chrono::duration<double> patience) const;

  /// Both do nothing where they cannot write.
  void mark_used(const Address& address) const;
  void set_aside(const Address& address) const;

  /// Also removes the family's folder if that leaves it empty. False for a lock that is held, which
  /// stays.
  [[nodiscard]] bool remove(const StoredFile& file) const;

 private:
  /// Checks each folder on the way down from the root.
  [[nodiscard]] std::optional<Folder> open_below_root(
      std::initializer_list<std::string> names) const;
  [[nodiscard]] std::optional<Folder> open_layout() const;
  [[nodiscard]] std::optional<Folder> open_family(const Digest& family) const;
  [[nodiscard]] Folder create_family(const Digest& family) const;

  std::filesystem::path root_;
  Trust trust_;
};

}  // namespace srt::cache
