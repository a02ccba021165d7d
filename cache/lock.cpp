#include "cache/lock.hpp"

#include <sys/file.h>

#include <future>
#include <thread>

namespace srt::cache {
namespace {

/// A holder removes its file, and a lock on a removed file excludes nobody.
bool is_named(const Descriptor& file, const Folder& folder, const std::string& name) {
  struct stat held{};
  const std::optional<struct stat> named = folder.status(name);
  return ::fstat(file.get(), &held) == 0 && named && named->st_ino == held.st_ino;
}

}  // namespace

std::optional<LockFile> LockFile::try_once(Folder folder, const std::string& name) {
  Descriptor file = folder.open_or_create(name);
  if (::flock(file.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno == EWOULDBLOCK || errno == EINTR) return std::nullopt;
    throw LockFailed(errno, std::generic_category(),
                     "cannot lock " + (folder.path() / name).string());
  }
  if (!is_named(file, folder, name)) return std::nullopt;
  return LockFile(std::move(folder), name, std::move(file));
}

std::optional<LockFile> LockFile::acquire(std::function<Folder()> open, std::string name,
                                          std::chrono::duration<double> patience) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(patience);
  std::packaged_task<std::optional<LockFile>()> poll(
      [open = std::move(open), name = std::move(name), deadline]() -> std::optional<LockFile> {
        for (; Clock::now() < deadline;
             std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
          if (auto lock = despite_pruning([&] { return try_once(open(), name); })) return lock;
        }
        return std::nullopt;
      });
  auto result = poll.get_future();
  std::thread waiter(std::move(poll));
  if (result.wait_until(deadline) == std::future_status::timeout) {
    waiter.detach();  // If it gets the lock after all, it lets go at once.
    return std::nullopt;
  }
  waiter.join();
  return result.get();
}

bool LockFile::remove_if_free(const Folder& folder, const std::string& name) {
  // What cannot be opened or locked at all is in nobody's use as a lock.
  const Descriptor file = folder.try_open(name);
  if (!file && errno == ENOENT) return false;
  if (file) {
    if (::flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return false;
    if (!is_named(file, folder, name)) return false;
  }
  folder.remove(name);
  return true;
}

LockFile::~LockFile() {
  if (!file_) return;
  folder_.try_remove(name_);
  ::flock(file_.get(), LOCK_UN);  // Closing would not release it if a child has been forked.
}

}  // namespace srt::cache
