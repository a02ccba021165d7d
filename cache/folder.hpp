// File operations relative to an open folder. None follows a link, so none can leave the folder.
// Failures are std::system_error.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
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

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  Folder(Descriptor descriptor, std::filesystem::path path)
      : descriptor_(std::move(descriptor)), path_(std::move(path)) {}

  static std::optional<Folder> open_at(int parent, const char* name, int flags,
                                       std::filesystem::path path);

  [[nodiscard]] mode_t permissions() const;

  Descriptor descriptor_;
  std::filesystem::path path_;
};

}  // namespace srt::cache
