// What one thread needs to work on a row: the passes, and memory that it keeps from row to row.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "cpu/simd/passes.hpp"

namespace srt::cpu {

class Workspace {
 public:
  /// What was taken during the life of one of these may be given out again after it.
  class Scope {
   public:
    explicit Scope(Workspace& workspace) : workspace_(workspace), taken_(workspace.taken_) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { workspace_.taken_ = taken_; }

   private:
    Workspace& workspace_;
    std::size_t taken_;
  };

  explicit Workspace(const Passes& passes) : passes_(&passes) {}

  [[nodiscard]] const Passes& passes() const { return *passes_; }
  void use(const Passes& passes) { passes_ = &passes; }

  /// Elements that are not initialized. It allocates only when it is asked for more than ever
  /// before, so callers ask for the most that any row could need. Unused pages cost nothing.
  template <class T>
  std::span<T> take(std::size_t count) {
    static_assert(std::is_trivially_copyable_v<T>);
    return {static_cast<T*>(take_bytes(count * sizeof(T))), count};
  }

 private:
  struct alignas(64) CacheLine {
    std::byte bytes[64];
  };

  struct Block {
    std::unique_ptr<CacheLine[]> lines;
    std::size_t size = 0;
  };

  void* take_bytes(std::size_t bytes);

  const Passes* passes_;
  std::vector<Block> blocks_;
  std::size_t taken_ = 0;
};

/// Lends a workspace that an earlier call has used, or else a new one.
class BorrowedWorkspace {
 public:
  explicit BorrowedWorkspace(const Passes& passes);
  BorrowedWorkspace(const BorrowedWorkspace&) = delete;
  BorrowedWorkspace& operator=(const BorrowedWorkspace&) = delete;
  ~BorrowedWorkspace();

  Workspace& operator*() const { return *workspace_; }

 private:
  Workspace* workspace_ = nullptr;
};

}  // namespace srt::cpu
