// How the CPU back end uses threads.
#include <condition_variable>
#include <mutex>

#include "common/parallel.hpp"
#include "cpu/batch.hpp"
#include "tests/support/child.hpp"
#include "tests/support/cpu.hpp"
#include "tests/support/rows.hpp"

namespace srt::test {
namespace {

constexpr u64 kLongRow = 1 << 22;

/// The threads that work on a batch. Each waits for `awaited` of them, so that none takes every
/// row.
std::set<std::thread::id> threads_on(u32 rows, u64 tokens, unsigned allowed, std::size_t awaited) {
  const cpu::Settings settings{allowed, &cpu::passes_for({})};
  std::mutex mutex;
  std::condition_variable arrived;
  std::set<std::thread::id> threads;
  std::vector<int> visits(rows);
  cpu::for_each_row(settings, rows, tokens, [&](cpu::Workspace&, u32 row) {
    std::unique_lock lock(mutex);
    ++visits.at(row);
    threads.insert(std::this_thread::get_id());
    arrived.notify_all();
    arrived.wait(lock, [&] { return threads.size() >= awaited; });
  });
  CHECK(visits == std::vector(rows, 1));
  return threads;
}

TEST_CASE("one row, little work or a limit of one leaves the calling thread alone") {
  const std::set caller{std::this_thread::get_id()};
  CHECK(threads_on(1, kLongRow, 8, 1) == caller);
  CHECK(threads_on(50, 100, 8, 1) == caller);
  CHECK(threads_on(50, kLongRow, 1, 1) == caller);
}

TEST_CASE("a large batch gets as many threads as are allowed, and at most one for a row") {
  CHECK(threads_on(50, kLongRow, 4, 4).size() == 4);
  CHECK(threads_on(3, kLongRow, 8, 3).size() == 3);
  CHECK(threads_on(10007, 10, 3, 3).size() == 3);
}

TEST_CASE("a failure in any row reaches the caller") {
  const cpu::Settings settings{4, &cpu::passes_for({})};
  for (const u32 failing : {0U, 5U, 19U}) {
    const auto work = [&](cpu::Workspace&, u32 row) {
      if (row == failing) throw std::runtime_error("no memory");
    };
    CHECK_REFUSES(cpu::for_each_row(settings, 20, kLongRow, work), "no memory");
  }
}

/// Enough work for four threads.
struct LargeBatch {
  [[nodiscard]] Drawn drawn(Route route) const { return sample(route, logits, parameters.args()); }

  Random random{4};
  Logits logits = varied_rows(4 * kRowKinds, 40000, Dtype::bf16, random);
  VariedParameters parameters{4 * kRowKinds, 40000, random};
  Drawn expected = drawn(CpuWith("1").route());
};

TEST_CASE("calls from many threads at once each get their own result") {
  const LargeBatch batch;
  const CpuWith cpu("4");
  std::atomic<int> right = 0;
  parallel_for(24, [&](std::size_t) { right += batch.drawn(cpu.route()) == batch.expected; }, 6);
  CHECK(right == 24);
}

// The sanitizers cannot start threads in the child of a process that had some.
#if !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
TEST_CASE("a child that is forked while threads are sampling can sample on threads") {
  const LargeBatch batch;
  const CpuWith cpu("4");
  const auto is_right = [&] { return batch.drawn(cpu.route()) == batch.expected; };
  std::atomic<bool> parent_is_right = is_right();
  std::jthread busy([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) parent_is_right = is_right() && parent_is_right;
  });
  for (int child = 0; child < 20; ++child) CHECK(Child(is_right).wait() == 0);
  busy.request_stop();
  busy.join();
  CHECK(parent_is_right);
}
#endif

TEST_CASE("a bad setting of the CPU back end is refused by name") {
  for (const char* threads : {"0", "-1", "1025", "2.5", "many", "", "99999999999"})
    CHECK_REFUSES(CpuWith(threads), "cpu_threads is");
  CHECK_REFUSES(CpuWith("1", "mmx"), "is \"mmx\", but must be one that this processor has: ");
}

}  // namespace
}  // namespace srt::test
