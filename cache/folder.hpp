// File operations relative to an open folder. None follows a link, so none can leave the folder.
// Failures are std::system_error.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

namespace srt::cache {

/// Owns a file descriptor, or -1.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

/// Writes every byte, or returns false and leaves the reason in errno.
bool write_all(const Descriptor& file, std::string_view bytes);

class Folder {
 public:
  /// Nothing if it does not exist. `path` is the caller's choice, so it alone may be a link.
  static std::optional<Folder> open(const std::filesystem::path& path);

  /// Makes it, and any missing parents, private to their owner.
  static Folder create(const std::filesystem::path& path);

  /// Nothing if it does not exist.
  [[nodiscard]] std::optional<Folder> child(const std::string& name) const;

  /// A new child gets this folder's permissions, so a cache that was shared stays shared.
  [[nodiscard]] Folder create_child(const std::string& name) const;

  /// Nothing if it does not exist. Throws Damaged if it is not a plain file of at most `largest`
  /// bytes.
  [[nodiscard]] std::optional<std::string> read(const std::string& name, std::size_t largest) const;

  /// Readers see the old file or the whole new one, never a part.
  void write_atomically(const std::string& name, std::string_view bytes) const;

  [[nodiscard]] Descriptor open_or_create(const std::string& name) const;

  /// None if it cannot be opened, with the reason in errno.
  [[nodiscard]] Descriptor try_open(const std::string& name) const;

  /// In order.
  [[nodiscard]] std::vector<std::string> names() const;

  /// Nothing if it does not exist.
  [[nodiscard]] std::optional<struct stat> status(const std::string& name) const;

  /// A file, or an empty folder. That it is gone already is no failure.
  void remove(const std::string& name) const;

  // For where a failure changes nothing that matters.
  void try_remove(const std::string& name) const noexcept;
  void try_remove_folder(const std::string& name) const noexcept;
  void try_rename(const std::string& from, const std::string& to) const noexcept;
  void try_touch(const std::string& name) const noexcept;

  [[nodiscard]] struct stat status() const;
  [[nodiscard]] mode_t permissions() const { return status().st_mode & ACCESSPERMS; }
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  Folder(Descriptor descriptor, std::filesystem::path path)
      : descriptor_(std::move(descriptor)), path_(std::move(path)) {}

  static std::optional<Folder> open_at(int parent, const char* name, int flags,
                                       std::filesystem::path path);

  Descriptor descriptor_;
  std::filesystem::path path_;
};

/// Runs `action`, and again if a prune removed a folder or a temporary file from under it.
template <class Action>
auto despite_pruning(Action action) {
  for (int attempts_left = 100;; --attempts_left) {
    try {
      return action();
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::no_such_file_or_directory || attempts_left == 0) throw;
    }
  }
}

}  // namespace srt::cache
