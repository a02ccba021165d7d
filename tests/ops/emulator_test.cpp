// The emulator notices faults that are planted in the kernels' source.
#include "tests/support/agreement.hpp"
#include "tests/support/child.hpp"
#include "tests/support/files.hpp"

namespace srt::test {
namespace {

/// What becomes of `agrees` once the one occurrence of `from` in the kernels is replaced by `to`:
/// "agrees", "differs", "crashes", or an error's message. It runs in a process of its own.
template <class Agrees>
std::string outcome(const char* from, const char* to, Agrees agrees) {
  const TemporaryFolder folder;
  const int status = Child([&] {
                       const std::vector<Route> routes = emulated_routes();
                       ::setenv("SAMPLING_RT_CACHE_DIR", (folder / "cache").c_str(), 1);
                       ::setenv("EMULATED_FAULT_FROM", from, 1);
                       ::setenv("EMULATED_FAULT_TO", to, 1);
                       std::signal(SIGSEGV, SIG_DFL);
                       write_file(folder / "outcome", message_of([&] {
                                    throw std::runtime_error(agrees(routes) ? "agrees" : "differs");
                                  }));
                       return true;
                     }).wait();
  return status == -SIGSEGV ? "crashes" : read_file(folder / "outcome");
}

bool samples_rightly(const std::vector<Route>& routes) {
  return disagreements(routes, {{20011, 4 * kRowKinds, 0, 1}}, 1).empty();
}

bool gathers_rightly(const std::vector<Route>& routes) {
  return agrees_after_second_gather(routes[0]);
}

bool is_wrong(const std::string& result) { return result == "differs" || result == "crashes"; }

/// It lies between the writing of the hot groups' list and its reading.
constexpr const char* kBarrier = "__syncthreads();  // The list of hot groups is complete.";

TEST_CASE("emulated: a change that is no fault is not taken for one", "[emulated]") {
  CHECK(outcome(kBarrier, "__syncthreads(); __syncthreads();", samples_rightly) == "agrees");
}

TEST_CASE("emulated: a removed barrier is caught", "[emulated]") {
  const std::string result = outcome(kBarrier, "", samples_rightly);
  CAPTURE(result);
  CHECK(is_wrong(result));
}

TEST_CASE("emulated: a barrier that not every thread reaches is reported with its line",
          "[emulated]") {
  const std::string result =
      outcome(kBarrier, "if (threadIdx.x >= 32) __syncthreads();", samples_rightly);
  CHECK_HAS(result, "not every thread reaches a barrier");
  CHECK_HAS(result, "maxima.cuh:");
}

TEST_CASE("emulated: a read of an exited block's shared memory is caught", "[emulated]") {
  CHECK_HAS(outcome("if (size() > 1) ptx::cluster_barrier_relaxed();", "", samples_rightly),
            "the shared memory of a block that has exited is read");
}

TEST_CASE("emulated: a short list that is not cleared for a second gather is caught",
          "[emulated]") {
  const std::string result = outcome("clear();  // Of the keys that overflowed too.",
                                     "if (clears_words()) own_count_ = 0;", gathers_rightly);
  CAPTURE(result);
  CHECK(is_wrong(result));
}

}  // namespace
}  // namespace srt::test
