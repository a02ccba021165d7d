#include "tests/support/sampler.hpp"

#include <cstdlib>
#include <iostream>

#include "common/error.hpp"
#include "common/text.hpp"

namespace srt::test {

const driver::Context& require_gpu() {
  try {
    static const auto context = driver::Context::primary(0);
    SRT_CUDA(cuCtxSetCurrent, context.handle());
    return context;
  } catch (const Error& error) {
    if (environment("SAMPLING_RT_REQUIRE_GPU") == "1") throw;
    // Catch2 2 cannot skip a test, so CTest is told by this line.
    std::cout << "SKIPPED: " << error.what() << '\n' << std::flush;
    std::_Exit(77);
  }
}

std::vector<Route> gpu_routes() {
  if (require_gpu().device().arch < 90) return {{0, 1}};
  return {{0, 1}, {0, 2}, {0, 4}, {0, 8}};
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
  runtime().kernel(spec, route.device).sample_host(args);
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
