#include "cpu/batch.hpp"

#include <algorithm>
#include <atomic>
#include <future>

#include "common/error.hpp"
#include "cpu/ieee.hpp"

namespace srt::cpu {
namespace {

/// Reading this many tokens takes about as long as starting and joining a thread, on Zen 5.
constexpr u64 kTokensPerThread = 1 << 19;

/// What a row costs however short it is, in tokens.
constexpr u64 kTokensPerRow = 4096;

/// A thread claims rows of this many tokens at once, so that threads seldom meet at the counter.
constexpr u64 kTokensPerClaim = 1 << 16;

}  // namespace

void spread_rows(const Settings& settings, u32 rows, u64 tokens, const RowWork& work) {
  const u64 cost = tokens + kTokensPerRow;
  const u64 threads = std::min<u64>({settings.threads, rows, rows * cost / kTokensPerThread});
  const u64 claim = divide_up(kTokensPerClaim, cost);

  std::atomic<u64> next = 0;
  const auto work_on_rows = [&] {
    const IeeeArithmetic arithmetic;
    const BorrowedWorkspace workspace(*settings.passes);
    for (u64 first = next.fetch_add(claim); first < rows; first = next.fetch_add(claim)) {
      for (u64 row = first; row < std::min<u64>(first + claim, rows); ++row) {
        const Workspace::Scope scope(*workspace);
        work(*workspace, static_cast<u32>(row));
      }
    }
  };

  std::vector<std::future<void>> others;  // Their destructors wait, if anything throws.
  try {
    while (others.size() + 1 < threads)
      others.push_back(std::async(std::launch::async, work_on_rows));
  } catch (const std::system_error& error) {
    fail(Fault::unavailable, "a thread could not be started ({}); lower SAMPLING_RT_CPU_THREADS",
         error.what());
  }
  work_on_rows();
  for (std::future<void>& other : others) other.get();
}

}  // namespace srt::cpu
