// Sampling through the public API, on the CPU or by any route on the GPU.
#pragma once

#include <set>
#include <vector>

#include "tests/support/catch.hpp"
#include "tools/common/gpu.hpp"
#include "tools/common/logits.hpp"

namespace srt::test {

using sampling_rt::per_row;
using sampling_rt::SampleArgs;
using tools::from_device;
using tools::Logits;
using tools::on_device;
using Ids = std::vector<std::int32_t>;

constexpr const char* kRecording = "examples/data/smollm2.safetensors";
inline constexpr std::array kPresets{"hf", "vllm", "joint", "llamacpp", "mlx"};
inline constexpr std::array kDtypes{Dtype::f32, Dtype::f16, Dtype::bf16};

struct Route {
  std::int32_t device = SAMPLING_RT_DEVICE_CPU;
  std::int64_t blocks_per_row = 0;
  bool emulated = false;
  const sampling_rt::Runtime* own_runtime = nullptr;  ///< In place of the tests' usual one.

  [[nodiscard]] sampling_rt::Kernel kernel(const sampling_rt::Spec& spec) const;

  /// How many trials a test of frequencies makes. An emulated block takes about a millisecond.
  [[nodiscard]] std::size_t trials(std::size_t usual, std::size_t few) const {
    return emulated ? few : usual;
  }
};

constexpr Route kCpu{};
constexpr Route kGpu{0};

/// Makes the first GPU's context current. Without one the test ends as skipped, or as failed if
/// SAMPLING_RT_REQUIRE_GPU is 1.
const driver::Context& require_gpu();

/// Every number of blocks for a row that this GPU allows, from the route without clusters up.
std::vector<Route> gpu_routes();

/// Makes the emulator this process's driver and compiler, so it must come before any use of a GPU
/// or of `runtime`. Gives the route without clusters, and one for each number of `blocks`.
std::vector<Route> emulated_routes(std::initializer_list<std::int64_t> blocks = {2});

const sampling_rt::Runtime& runtime();

/// The threads of a test tagged [sanitize]. racecheck may hang when two launch at once.
constexpr std::size_t kSanitizedThreads = 1;

struct Drawn {
  Ids tokens;
  std::vector<std::uint32_t> status;

  bool operator==(const Drawn&) const = default;
  [[nodiscard]] std::set<int> support() const { return {tokens.begin(), tokens.end()}; }
};

/// `args` gives the parameters; the logits, the batch and the outputs are filled in.
Drawn sample(Route route, const Logits& logits, const sampling_rt::Spec& spec, SampleArgs args);

/// The same with the default chain.
Drawn sample(Route route, const Logits& logits, const SampleArgs& args);

sampling_rt::Spec spec_of(const Logits& logits, const char* chain = "hf", bool all_ties = false);

struct Ask {
  float temperature = 1;
  std::int64_t top_k = 0;
  float top_p = 1;
  float min_p = 0;
  std::int64_t draws = 1;
  std::uint64_t seed = 0;
  std::uint64_t position = 0;
};

SampleArgs args_of(const Ask& ask);

}  // namespace srt::test

/// Defines a test of `route` twice: once for the CPU, and once for every route on the GPU.
#define ON_CPU_AND_GPU(function, name)                     \
  void function(::srt::test::Route route);                 \
  TEST_CASE("cpu: " name) { function(::srt::test::kCpu); } \
  TEST_CASE("gpu: " name, "[gpu]") {                       \
    for (const auto route : ::srt::test::gpu_routes()) {   \
      CAPTURE(route.blocks_per_row);                       \
      function(route);                                     \
    }                                                      \
  }                                                        \
  void function(::srt::test::Route route)

/// The same, and once more on the emulator, with and without clusters. Each spec costs that a few
/// seconds of compiling, so such tests share a few.
#define ON_EVERY_ROUTE(function, name)                        \
  void function(::srt::test::Route route);                    \
  TEST_CASE("emulated: " name, "[emulated]") {                \
    for (const auto route : ::srt::test::emulated_routes()) { \
      CAPTURE(route.blocks_per_row);                          \
      function(route);                                        \
    }                                                         \
  }                                                           \
  ON_CPU_AND_GPU(function, name)
