#include "cpu/workspace.hpp"

#include <array>
#include <atomic>
#include <bit>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace srt::cpu {
namespace {

// There is no lock for a fork to copy, and no destructor to run while a thread still samples.
constinit std::array<std::atomic<Workspace*>, 1024> idle_workspaces{};

}  // namespace

void* Workspace::take_bytes(std::size_t bytes) {
  if (taken_ == blocks_.size()) blocks_.emplace_back();
  Block& block = blocks_[taken_];
  // A power of two, so that rows of growing length seldom allocate.
  const std::size_t size = std::bit_ceil(divide_up(bytes, sizeof(CacheLine)));
  if (block.size < size) block = {std::make_unique_for_overwrite<CacheLine[]>(size), size};
#ifdef __SANITIZE_ADDRESS__
  // Otherwise the rest of the block would hide an overrun.
  ASAN_POISON_MEMORY_REGION(block.lines.get(), block.size * sizeof(CacheLine));
  ASAN_UNPOISON_MEMORY_REGION(block.lines.get(), bytes);
#endif
  ++taken_;
  return block.lines.get();
}

BorrowedWorkspace::BorrowedWorkspace(const Passes& passes) {
  for (std::atomic<Workspace*>& slot : idle_workspaces) {
    if (slot.load(std::memory_order_relaxed) != nullptr) workspace_ = slot.exchange(nullptr);
    if (workspace_ != nullptr) break;
  }
  if (workspace_ == nullptr) workspace_ = new Workspace(passes);
  workspace_->use(passes);
}

BorrowedWorkspace::~BorrowedWorkspace() {
  for (std::atomic<Workspace*>& slot : idle_workspaces) {
    Workspace* none = nullptr;
    if (slot.compare_exchange_strong(none, workspace_)) return;
  }
  delete workspace_;
}

}  // namespace srt::cpu
