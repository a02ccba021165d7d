// Keeps a fork from copying work that is half done.
#pragma once

namespace srt {

/// A fork on another thread waits while one of these lives. The child has only the forking thread,
/// so a lock that another held, ours or NVRTC's, would stay taken there for ever. They may nest.
class ForkGuard {
 public:
  ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard();
};

}  // namespace srt
