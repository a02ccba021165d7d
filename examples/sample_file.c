/* Draws one token from each row of the example recording, and says what was built.
 * Usage: sample_file examples/data/smollm2.safetensors cpu|cuda */
#include <sampling_rt/sampling_rt.h>
#include <stdlib.h>
#include <string.h>

#include "recording.h"

static void check(sampling_rt_result result) {
  if (result == SAMPLING_RT_OK) return;
  fprintf(stderr, "%s\n", sampling_rt_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  static uint16_t logits[ROWS * VOCAB];
  if (argc != 3 || (strcmp(argv[2], "cpu") != 0 && strcmp(argv[2], "cuda") != 0)) {
    fprintf(stderr, "usage: sample_file RECORDING cpu|cuda\n");
    return 2;
  }
  if (!read_recording(argv[1], logits)) return 2;

  sampling_rt_runtime* runtime = NULL;
  check(sampling_rt_create(NULL, &runtime));

  sampling_rt_spec spec;
  sampling_rt_spec_init(&spec, sizeof spec);
  spec.dtype = SAMPLING_RT_BF16;
  spec.vocab = VOCAB;
  spec.k = 50;
  const sampling_rt_kernel* kernel = NULL;
  const int32_t device = strcmp(argv[2], "cpu") == 0 ? SAMPLING_RT_DEVICE_CPU : 0;
  check(sampling_rt_get_kernel(runtime, &spec, device, &kernel, NULL));

  int32_t tokens[ROWS];
  sampling_rt_sample_args args;
  sampling_rt_sample_args_init(&args, sizeof args);
  args.logits = logits;
  args.batch = ROWS;
  args.tokens = tokens;
  args.temperature = 0.8F;
  args.top_k = 50;
  args.top_p = 0.9F;
  args.seed = 1;
  /* An engine has its logits on the device, and calls sampling_rt_sample() with its stream. */
  check(sampling_rt_sample_host(kernel, &args));

  sampling_rt_stats stats;
  check(sampling_rt_get_stats(runtime, &stats, sizeof stats));
  for (int row = 0; row < ROWS; ++row)
    printf("%d%c", (int)tokens[row], row + 1 < ROWS ? ' ' : '\n');
  printf("built %d, reused %d\n", (int)stats.built, (int)stats.reused_from_disk);
  sampling_rt_destroy(runtime);
  return 0;
}
