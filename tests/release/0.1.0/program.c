/* A program written against release 0.1.0, which calls every function that it had. It is compiled
 * with that release's header, and must print program.txt with every later library.
 *
 * Each struct ends where its memory does, so a library that reads or writes a later field of it
 * crashes. Usage: program cpu|cuda CACHE_FOLDER */
#include <sampling_rt/sampling_rt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { kRows = 6, kVocab = 3000, kWords = 94, kHistory = 40, kTop = 3, kSelected = 5 };

#define FENCED(type) ((type*)fenced(sizeof(type)))
#define MAKE(type, name)     \
  type* name = FENCED(type); \
  type##_init(name, sizeof(type))
#define MUST(call) must(#call, call)

static sampling_rt_runtime* runtime;
static int32_t device;
static float logits[kRows * kVocab];
static float probs[kRows * kVocab];
static int32_t mask[kWords];
static int64_t history[kRows * kHistory];
static int32_t tokens[kRows * 2000];

static void* fenced(size_t size) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  char* pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED || mprotect(pages + page, page, PROT_NONE) != 0) abort();
  return pages + page - size;
}

static void must(const char* call, sampling_rt_result result) {
  if (result == SAMPLING_RT_OK) return;
  fprintf(stderr, "%s: %s\n", call, sampling_rt_last_error());
  exit(1);
}

static void print_ids(const char* name, const int32_t* ids, int count) {
  printf("%s:", name);
  for (int i = 0; i < count; ++i) printf(" %d", ids[i]);
  printf("\n");
}

static void print_floats(const char* name, const float* values, int count) {
  printf("%s:", name);
  for (int i = 0; i < count; ++i) printf(" %a", values[i]);
  printf("\n");
}

static void print_report(const char* name, const sampling_rt_audit_report* report) {
  printf("%s: passed %d, %d draws, %d violations, replay %d\n", name, report->passed,
         (int)report->draws, (int)report->violations, report->replay);
}

static void make_inputs(void) {
  uint64_t state = 1;
  for (int i = 0; i < kRows * kVocab; ++i) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    logits[i] = (float)((state >> 56) * (state >> 48 & 255)) / 4096;
    if (i < kWords) mask[i] = (int32_t)(state >> 33);
    if (i < kRows * kHistory) history[i] = (int64_t)(state >> 40) % kVocab;
  }
}

static sampling_rt_spec* spec_for(sampling_rt_op op) {
  MAKE(sampling_rt_spec, spec);
  spec->op = op;
  spec->dtype = SAMPLING_RT_F32;
  spec->vocab = kVocab;
  spec->k = kSelected;
  return spec;
}

static const sampling_rt_kernel* kernel_for(const sampling_rt_spec* spec) {
  const sampling_rt_kernel* kernel = NULL;
  char* json = NULL;
  MAKE(sampling_rt_module_info, info);
  MUST(sampling_rt_spec_to_json(spec, &json));
  printf("%s\n", json);
  sampling_rt_free_text(json);
  MUST(sampling_rt_get_kernel(runtime, spec, device, &kernel, info));
  return kernel;
}

static sampling_rt_sample_args* rows_of_logits(void) {
  MAKE(sampling_rt_sample_args, args);
  args->logits = logits;
  args->batch = kRows;
  args->temperature = 0.75F;
  args->top_k = 50;
  args->top_p = 0.9F;
  return args;
}

static void sample_and_audit(void) {
  const sampling_rt_spec* spec = spec_for(SAMPLING_RT_OP_SAMPLE);
  const sampling_rt_kernel* kernel = kernel_for(spec);
  sampling_rt_sample_args* args = rows_of_logits();
  MAKE(sampling_rt_audit_report, report);
  args->tokens = tokens;
  args->seed = sampling_rt_row_seed(7, 3);
  MUST(device < 0 ? sampling_rt_sample(kernel, args, NULL) : sampling_rt_sample_host(kernel, args));
  print_ids("tokens", tokens, kRows);
  args->draws = 2000;
  MUST(sampling_rt_audit(kernel, args, report));
  print_report("audit", report);
  MUST(sampling_rt_audit_tokens(spec, args, report));
  print_report("audit of tokens", report);
  args->top_p = 0;
  printf("refusal: %d\n", sampling_rt_sample_host(kernel, args));
}

static void serve_requests(void) {
  static const double temperatures[kRows] = {0, 0.5, 1, 1.5, 2, -1};
  static const int32_t bias_ids[] = {5, -1, 2999};
  static const float bias_values[] = {15, 1, 14.5F};
  int32_t status[kRows];
  int32_t ranks[kRows];
  int32_t top_ids[kRows * kTop];
  float logprobs[kRows];
  float top_logprobs[kRows * kTop];
  sampling_rt_spec* spec = spec_for(SAMPLING_RT_OP_SAMPLE);
  sampling_rt_sample_args* args = rows_of_logits();
  spec->chain = "vllm";
  spec->ties = SAMPLING_RT_TIES_ALL;
  spec->bitmask = spec->logit_bias = spec->penalties = 1;
  spec->logprobs = SAMPLING_RT_LOGPROBS_PROCESSED;
  args->tokens = tokens;
  args->status = (uint32_t*)status;
  args->temperatures = (sampling_rt_array){temperatures, SAMPLING_RT_F64, 0};
  args->seeds = (sampling_rt_array){history, SAMPLING_RT_I64, 0};
  args->positions = (sampling_rt_array){mask, SAMPLING_RT_I32, 1};
  args->bitmask = (sampling_rt_lists){mask, SAMPLING_RT_I32, kWords, 0};
  args->bias_ids = (sampling_rt_lists){bias_ids, SAMPLING_RT_I32, 3, 0};
  args->bias_values = (sampling_rt_lists){bias_values, SAMPLING_RT_F32, 3, 0};
  args->prompt_tokens = (sampling_rt_lists){history, SAMPLING_RT_I64, 30, kHistory};
  args->output_tokens = (sampling_rt_lists){history + 30, SAMPLING_RT_I64, 10, kHistory};
  args->repetition_penalty = 1.25F;
  args->frequency_penalty = -4;
  args->presence_penalty = -7;
  args->logprob = logprobs;
  args->rank = ranks;
  args->top_count = kTop;
  args->top_ids = top_ids;
  args->top_logprobs = top_logprobs;
  MUST(sampling_rt_sample_host(kernel_for(spec), args));
  print_ids("tokens", tokens, kRows);
  print_ids("status", status, kRows);
  print_ids("ranks", ranks, kRows);
  print_ids("top ids", top_ids, kRows * kTop);
  print_floats("logprobs", logprobs, kRows);
  print_floats("top logprobs", top_logprobs, kRows * kTop);
}

/* Two requests of three nodes, whose drafts come from the filtered rows. */
static void filter_and_verify(void) {
  int32_t drafts[4];
  int32_t accepted[2];
  const sampling_rt_kernel* kernel = kernel_for(spec_for(SAMPLING_RT_OP_FILTER));
  const sampling_rt_spec* spec = spec_for(SAMPLING_RT_OP_VERIFY);
  sampling_rt_sample_args* target = rows_of_logits();
  MAKE(sampling_rt_filter_args, output);
  MAKE(sampling_rt_verify_args, args);
  MAKE(sampling_rt_audit_report, report);
  output->out = probs;
  MUST(device < 0 ? sampling_rt_filter(kernel, target, output, NULL)
                  : sampling_rt_filter_host(kernel, target, output));
  for (int i = 0; i < 4; ++i) {
    const float* row = probs + (size_t)(i + i / 2) * kVocab;
    for (drafts[i] = 0; row[drafts[i]] == 0;) ++drafts[i];
    print_floats("first kept", row + drafts[i], 1);
  }

  kernel = kernel_for(spec);
  target->batch = 2;
  target->top_k = 30;
  target->tokens = tokens;
  args->nodes = 3;
  args->draft_tokens = (sampling_rt_lists){drafts, SAMPLING_RT_I32, 2, SAMPLING_RT_DENSE};
  args->draft_values = probs;
  args->draft_request_stride = (int64_t)3 * kVocab;
  args->accepted = accepted;
  MUST(device < 0 ? sampling_rt_verify(kernel, target, args, NULL)
                  : sampling_rt_verify_host(kernel, target, args));
  print_ids("tokens", tokens, kRows);
  print_ids("accepted", accepted, 2);
  MUST(sampling_rt_audit_verified(spec, target, args, report));
  print_report("audit of verified", report);
}

static void select_best(void) {
  static const int32_t lengths[] = {4, 2000, 9000};
  float values[kRows * kSelected];
  const sampling_rt_kernel* kernel = kernel_for(spec_for(SAMPLING_RT_OP_TOPK));
  MAKE(sampling_rt_topk_args, args);
  args->scores = logits;
  args->batch = kRows;
  args->columns = kVocab;
  args->indices = tokens;
  args->values = values;
  args->rows_per_request = 2;
  args->lengths = (sampling_rt_array){lengths, SAMPLING_RT_I32, 0};
  MUST(device < 0 ? sampling_rt_topk(kernel, args, NULL) : sampling_rt_topk_host(kernel, args));
  print_ids("indices", tokens, kRows * kSelected);
  print_floats("values", values, 2 * kSelected);
}

static void count_module(void* user, const char* module, int64_t done, int64_t total) {
  *(int*)user += module[0] == '{' && done == total;
}

static void prewarm(void) {
  int finished = 0;
  char* text = NULL;
  MAKE(sampling_rt_module_info, info);
  MAKE(sampling_rt_manifest_args, args);
  MUST(sampling_rt_prewarm(runtime, spec_for(SAMPLING_RT_OP_TOPK), "sm_80", info));
  printf("prewarm: origin %d, arch %d, key of %d\n", info->origin, info->arch,
         (int)strlen(info->key));
  args->manifest = "{\"specs\": [{\"op\": \"topk\", \"dtype\": \"f32\", \"vocab\": 9, \"k\": 5}]}";
  args->archs = "sm_80";
  args->progress = count_module;
  args->user = &finished;
  MUST(sampling_rt_prewarm_manifest(runtime, args, &text));
  printf("manifest: %d, %.20s\n", finished, text);
  sampling_rt_free_text(text);
  MUST(sampling_rt_describe_system(runtime, &text));
  printf("system: %d\n", strstr(text, sampling_rt_version()) != NULL);
  sampling_rt_free_text(text);
}

int main(int argc, char** argv) {
  sampling_rt_stats* stats = FENCED(sampling_rt_stats);
  MAKE(sampling_rt_options, options);
  if (argc != 3) return 2;
  device = strcmp(argv[1], "cpu") == 0 ? SAMPLING_RT_DEVICE_CPU : 0;
  options->cache_dir = argv[2];
  MUST(sampling_rt_create(options, &runtime));
  make_inputs();
  prewarm();
  MUST(sampling_rt_get_stats(runtime, stats, sizeof *stats));
  printf("built %d, reused %d\n", (int)stats->built, (int)stats->reused_from_memory);
  sample_and_audit();
  serve_requests();
  filter_and_verify();
  select_best();
  MUST(sampling_rt_get_stats(runtime, stats, sizeof *stats));
  printf("row status: %d\n", (int)stats->row_status);
  sampling_rt_destroy(runtime);
  return 0;
}
