// The CPU back end allocates nothing for a row. This file counts by replacing operator new for the
// whole program, so it is left out where a sanitizer has its own.
#if !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
#include <new>

#include "tests/support/cpu.hpp"
#include "tests/support/drafted.hpp"
#include "tests/support/scored.hpp"
#include "tests/support/selection.hpp"

namespace {

thread_local std::size_t allocations = 0;

void* counted(void* memory) {
  ++allocations;
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

}  // namespace

// Inlined, these would look to the compiler like a mix of `new` and `free`.
[[gnu::noinline]] void* operator new(std::size_t size) { return counted(std::malloc(size)); }
[[gnu::noinline]] void* operator new(std::size_t size, std::align_val_t alignment) {
  return counted(std::aligned_alloc(static_cast<std::size_t>(alignment), size));
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::align_val_t) noexcept {
  std::free(memory);
}

namespace srt::test {
namespace {

/// By this thread, once a first call has filled a workspace.
template <class Call>
std::size_t allocations_of(Call call) {
  call();
  const std::size_t before = allocations;
  call();
  return allocations - before;
}

TEST_CASE("sample allocates nothing, with any edits and reports") {
  const CpuWith cpu("1");
  for (const Combination& wanted : reporting_combinations()) {
    CAPTURE(wanted.vocab, wanted.features);
    const ReportingBatch batch(wanted, 1);
    SampleArgs args = batch.args;
    const Reported reported(batch.spec, {40, 40}, batch.rows(), args);
    Ids tokens(batch.rows());
    args.tokens = tokens.data();
    const sampling_rt::Kernel kernel = cpu.route().kernel(batch.spec);
    CHECK(allocations_of([&] { kernel.sample_host(args); }) == 0);
  }
}

// The helpers below allocate their outputs, as often for one row as for many.

TEST_CASE("filter and score allocate no more for many rows than for one") {
  const CpuWith cpu("1");
  const auto counts = [&](std::size_t rows) {
    Combination wanted = reporting_combinations().front();
    wanted.rows = rows;
    const ReportingBatch batch(wanted, 1);
    const RequestBatch plain(wanted, 1);
    const Ids tokens(3 * rows, 5);
    return std::pair{allocations_of([&] { return plain.filtered(cpu.route(), false); }),
                     allocations_of([&] { scored(cpu.route(), batch, {5, 5}, tokens, true); })};
  };
  CHECK(counts(60) == counts(1));
}

TEST_CASE("verify allocates no more for many requests than for one") {
  const CpuWith cpu("1");
  for (Speculation wanted : speculations()) {
    CAPTURE(wanted.rule, wanted.vocab);
    const Drafted many(wanted, 1);
    wanted.requests = 1;
    const Drafted one(wanted, 1);
    CHECK(allocations_of([&] { return many.verified(cpu.route()); }) ==
          allocations_of([&] { return one.verified(cpu.route()); }));
  }
}

TEST_CASE("topk allocates no more for many rows than for one, unless it starts threads") {
  Random random(1);
  const auto count = [&](std::size_t rows, std::size_t columns, const char* threads) {
    const CpuWith cpu(threads);
    const Logits scores = varied_rows(rows, columns, Dtype::f16, random);
    return allocations_of([&] { select(cpu.route(), scores, topk_spec_of(scores, 100)); });
  };
  const std::size_t alone = count(1, 100000, "1");
  CHECK(count(45, 100000, "1") == alone);
  CHECK(count(1, 1 << 21, "4") == alone);  // As much work as gets four threads in 20 rows.
  CHECK(count(45, 100000, "4") > alone);
}

}  // namespace
}  // namespace srt::test
#endif
