// A lock between processes that the kernel releases when its holder dies.
#pragma once

#include <chrono>
#include <functional>

#include "cache/folder.hpp"

namespace srt::cache {

/// The file system cannot lock.
class LockFailed : public std::system_error {
 public:
  using std::system_error::system_error;
};

/// It only saves work: every write is atomic, so going on without it is always safe.
class LockFile {
 public:
  /// Waits at most `patience` for the file `name` in the folder that `open` gives. Nothing if the
  /// time runs out; LockFailed if locking fails. The waiting is done on another thread, so
  /// the bound holds even where the call itself hangs, as it can on a network file system.
  static std::optional<LockFile> acquire(std::function<Folder()> open, std::string name,
                                         std::chrono::duration<double> patience);

  /// Removes a lock file that nobody holds, and says whether it did. Removing one that is held
  /// would let a second builder in.
  static bool remove_if_free(const Folder& folder, const std::string& name);

  LockFile(LockFile&&) = default;
  ~LockFile();

 private:
  LockFile(Folder folder, std::string name, Descriptor file)
      : folder_(std::move(folder)), name_(std::move(name)), file_(std::move(file)) {}

  static std::optional<LockFile> try_once(Folder folder, const std::string& name);

  Folder folder_;
  std::string name_;
  Descriptor file_;
};

}  // namespace srt::cache
