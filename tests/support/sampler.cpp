#include "tests/support/sampler.hpp"

#include <dlfcn.h>

#include "common/error.hpp"
#include "common/text.hpp"
#include "tests/support/files.hpp"

namespace srt::test {

const driver::Context& require_gpu() {
  try {
    static const auto context = driver::Context::primary(0);
    SRT_CUDA(cuCtxSetCurrent, context.handle());
    return context;
  } catch (const Error& error) {
    if (environment("SAMPLING_RT_REQUIRE_GPU") == "1") throw;
    skip(error.what());
  }
}

std::vector<Route> gpu_routes() {
  if (require_gpu().device().arch < 90) return {{0, 1}};
  return {{0, 1}, {0, 2}, {0, 4}, {0, 8}, {0, 16}};
}

std::vector<Route> emulated_routes(std::initializer_list<std::int64_t> blocks) {
  const std::string library = emulator_folder() / "libcuda.so.1";
  if (::dlopen(library.c_str(), RTLD_NOW) == nullptr) throw std::runtime_error(::dlerror());
  if (driver::Device::at(0).name != "emulated GPU 0")
    throw std::logic_error("a real driver is loaded; run this test in a process of its own");
  ::setenv("SAMPLING_RT_NVRTC", library.c_str(), 1);
  ::setenv("SAMPLING_RT_CACHE_DIR", (emulator_folder() / "cache").c_str(), 1);
  ::setenv("SAMPLING_RT_LOCK_TIMEOUT", "5m", 1);
  std::vector<Route> routes{{0, 1, true}};
  for (const std::int64_t count : blocks) routes.push_back({0, count, true});
  return routes;
}

sampling_rt::Kernel Route::kernel(const sampling_rt::Spec& spec) const {
  return (own_runtime != nullptr ? *own_runtime : runtime()).kernel(spec, device);
}

const sampling_rt::Runtime& runtime() {
  static const sampling_rt::Runtime shared;
  return shared;
}

Drawn sample(Route route, const Logits& logits, const sampling_rt::Spec& spec, SampleArgs args) {
  if (args.logits == nullptr) args.logits = logits.data.data();
  if (args.batch == 0) args.batch = logits.rows;
  const auto rows = static_cast<std::size_t>(args.batch);
  Drawn drawn{Ids(rows * static_cast<std::size_t>(args.draws), -1), std::vector(rows, ~0U)};
  args.tokens = drawn.tokens.data();
  args.status = drawn.status.data();
  args.blocks_per_row = route.blocks_per_row;
  route.kernel(spec).sample_host(args);
  return drawn;
}

Drawn sample(Route route, const Logits& logits, const SampleArgs& args) {
  return sample(route, logits, spec_of(logits), args);
}

sampling_rt::Spec spec_of(const Logits& logits, const char* chain, bool all_ties) {
  sampling_rt::Spec spec = logits.spec(1);
  spec.chain = chain;
  spec.ties = all_ties ? SAMPLING_RT_TIES_ALL : SAMPLING_RT_TIES_FIRST;
  return spec;
}

SampleArgs args_of(const Ask& ask) {
  SampleArgs args;
  args.temperature = ask.temperature;
  args.top_k = ask.top_k;
  args.top_p = ask.top_p;
  args.min_p = ask.min_p;
  args.draws = ask.draws;
  args.seed = ask.seed;
  args.position = ask.position;
  return args;
}

}  // namespace srt::test
