// Another project's extension, which knows only what the Python package holds.
#include <sampling_rt/sampling_rt.hpp>

extern "C" std::int32_t greedy_token(const float* logits, std::int64_t vocab) {
  sampling_rt::Runtime runtime;
  std::int32_t token = -1;
  sampling_rt::SampleArgs args;
  args.logits = logits;
  args.tokens = &token;
  args.batch = 1;
  args.temperature = 0;
  runtime.kernel({SAMPLING_RT_F32, vocab}, SAMPLING_RT_DEVICE_CPU).sample_host(args);
  return token;
}
