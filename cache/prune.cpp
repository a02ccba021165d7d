#include "cache/prune.hpp"

#include <algorithm>

namespace srt::cache {

Pruned prune(const Store& store, const Limits& limits) {
  std::vector<StoredFile> files = store.files();
  std::ranges::sort(files, {}, &StoredFile::last_use);
  const auto now = std::chrono::system_clock::now();
  Pruned pruned;
  for (const StoredFile& file : files) {
    if (file.kind == StoredFile::Kind::entry) pruned.bytes_kept += file.bytes;
  }
  for (const StoredFile& file : files) {
    // Another host's clock may be ahead of this one.
    const auto age = std::max<std::chrono::duration<double>>(now - file.last_use, {});
    if (file.kind != StoredFile::Kind::entry) {
      if (age < limits.leftover_age || !store.remove(file)) continue;
      ++pruned.leftovers;
    } else if (file.address != limits.spared &&
               ((limits.bytes && (pruned.bytes_kept > *limits.bytes || *limits.bytes == 0)) ||
                (limits.age && age >= *limits.age)) &&
               store.remove(file)) {
      ++pruned.removed;
      pruned.bytes_kept -= file.bytes;
    } else {
      ++pruned.kept;
      continue;
    }
    pruned.bytes_freed += file.bytes;
  }
  return pruned;
}

}  // namespace srt::cache
