// A folder of entries: <root>/v1/<family>/<key>.module. It knows nothing of what they hold.
#pragma once

#include <filesystem>
#include <optional>

#include "cache/entry.hpp"

namespace srt::cache {

/// Safe from many threads and processes. File system failures are std::system_error.
class Store {
 public:
  explicit Store(std::filesystem::path root) : root_(std::move(root)) {}

  /// Nothing if there is no such entry. Throws Damaged if there is one that fails its check.
  [[nodiscard]] std::optional<Entry> load(const Address& address) const;

  void save(const Address& address, const Entry& entry) const;

  [[nodiscard]] std::filesystem::path path_of(const Address& address) const;
  [[nodiscard]] const std::filesystem::path& root() const { return root_; }

 private:
  std::filesystem::path root_;
};

}  // namespace srt::cache
