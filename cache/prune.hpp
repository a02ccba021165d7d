// Keeping a store within its limits.
#pragma once

#include "cache/store.hpp"

namespace srt::cache {

struct Limits {
  std::optional<std::uint64_t> bytes = {};
  std::optional<std::chrono::duration<double>> age = {};  ///< Since the last use.

  /// Younger temporary files may have a live owner, and younger damaged entries someone who wants
  /// to look at them. Removing them is safe all the same. A lock stays for as long as it is held.
  std::chrono::duration<double> leftover_age = std::chrono::hours(1);

  std::optional<Address> spared = {};
};

struct Pruned {
  std::uint64_t removed = 0;    ///< Entries.
  std::uint64_t leftovers = 0;  ///< Other files.
  std::uint64_t bytes_freed = 0;
  std::uint64_t kept = 0;
  std::uint64_t bytes_kept = 0;
};

/// Removes the least recently used entries. Others may read and write the store meanwhile.
Pruned prune(const Store& store, const Limits& limits);

}  // namespace srt::cache
