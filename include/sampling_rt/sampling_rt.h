/* sampling_rt: logits to tokens on NVIDIA GPUs. This is the C ABI.
 *
 * Every struct starts with its size. Fill one with its init function, passing sizeof, then set the
 * fields you need. A function that can fail returns a sampling_rt_result and leaves a message for
 * sampling_rt_last_error(). Every function may be called from many threads at once, except
 * sampling_rt_destroy().
 */
#ifndef SAMPLING_RT_H
#define SAMPLING_RT_H

#include <stddef.h>
#include <stdint.h>

#define SAMPLING_RT_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Results ---- */

typedef int32_t sampling_rt_result;
enum {
  SAMPLING_RT_OK = 0,
  SAMPLING_RT_INVALID_ARGUMENT = 1,
  SAMPLING_RT_UNAVAILABLE = 2,    /* No usable driver, device or NVRTC. */
  SAMPLING_RT_COMPILE_FAILED = 3, /* The message holds NVRTC's log. */
  SAMPLING_RT_DRIVER_FAILED = 4,
  SAMPLING_RT_IO_FAILED = 5,
  SAMPLING_RT_OUT_OF_MEMORY = 6,
  SAMPLING_RT_INTERNAL_ERROR = 7,
  SAMPLING_RT_NOT_CACHED = 8 /* And compiling was not allowed. */
};

/* The message of this thread's last failed call; valid until its next one fails. Never null. */
SAMPLING_RT_API const char* sampling_rt_last_error(void);

/* "major.minor.patch" */
SAMPLING_RT_API const char* sampling_rt_version(void);

/* Frees text that a function of this library returned through a char**. */
SAMPLING_RT_API void sampling_rt_free_text(char* text);

/* ---- Runtime ---- */

typedef struct sampling_rt_runtime sampling_rt_runtime;

/* Each field is spelled as the environment variable SAMPLING_RT_<FIELD>. A null one is taken from
 * that variable, and then from the default. */
typedef struct sampling_rt_options {
  size_t size;
  const char* cache_dir;     /* The writable cache folder. Default $XDG_CACHE_HOME/sampling_rt. */
  const char* readonly_dirs; /* Searched first and never written; separated by colons. */
  const char* cache_size;    /* The cap on the writable folder. Default "1GiB". */
  const char* lock_timeout;  /* The longest wait for another process's build. Default "30s". */
  const char* no_compile;    /* "1": a module that is not cached is an error. */
  const char* allow_world_writable; /* "1": use a cache folder that anyone can write to. */
  const char* log_file;             /* Gets every event, appended as JSON Lines. */
  const char* log_level; /* For standard error: debug, info, warn (default), error or off. */
  const char* nvrtc;     /* The path of libnvrtc. Default: a search. */
} sampling_rt_options;

SAMPLING_RT_API void sampling_rt_options_init(sampling_rt_options* options, size_t size);

/* `options` may be null. Does not start CUDA. */
SAMPLING_RT_API sampling_rt_result sampling_rt_create(const sampling_rt_options* options,
                                                      sampling_rt_runtime** runtime);

/* Unloads the runtime's kernels. Call it after their launches have finished and their graphs are
 * gone, and before their contexts are destroyed. Null is allowed. */
SAMPLING_RT_API void sampling_rt_destroy(sampling_rt_runtime* runtime);

typedef struct sampling_rt_stats {
  size_t size;
  uint64_t built;
  uint64_t reused_from_memory;
  uint64_t reused_from_disk;
  uint64_t failed;
  uint64_t damaged; /* Cache entries that failed their check, and were not used. */
  double compile_seconds;
  uint64_t row_status; /* Every SAMPLING_RT_ROW_* bit that a finished call has ever raised. */
} sampling_rt_stats;

/* Does not synchronize with any device. */
SAMPLING_RT_API sampling_rt_result sampling_rt_get_stats(const sampling_rt_runtime* runtime,
                                                         sampling_rt_stats* stats, size_t size);

/* The driver, NVRTC, the devices and the cache folder as JSON, with a remedy for what is missing.
 * Starts CUDA. Free the text with sampling_rt_free_text(). */
SAMPLING_RT_API sampling_rt_result sampling_rt_describe_system(sampling_rt_runtime* runtime,
                                                               char** json);

/* ---- Specs ---- */

typedef int32_t sampling_rt_op;
enum { SAMPLING_RT_OP_SAMPLE = 1, SAMPLING_RT_OP_TOPK = 2 };

typedef int32_t sampling_rt_dtype;
enum {
  SAMPLING_RT_F32 = 1,
  SAMPLING_RT_F16 = 2,
  SAMPLING_RT_BF16 = 3,
  SAMPLING_RT_F64 = 4,
  SAMPLING_RT_I32 = 5,
  SAMPLING_RT_I64 = 6
};

typedef int32_t sampling_rt_ties;
enum {
  SAMPLING_RT_TIES_FIRST = 0, /* A cut through equal values keeps the smaller indices. */
  SAMPLING_RT_TIES_ALL = 1    /* It keeps them all. */
};

/* The order of the indices that SAMPLING_RT_OP_TOPK writes. Only a deterministic spec may sort. */
typedef int32_t sampling_rt_sort;
enum {
  SAMPLING_RT_SORT_NONE = 0,      /* Any order; in a deterministic spec, ascending. */
  SAMPLING_RT_SORT_ASCENDING = 1, /* By index. */
  SAMPLING_RT_SORT_VALUE = 2      /* Larger score first, then smaller index. */
};

/* What is fixed when a kernel is compiled. Batch size and parameter values are not. A field of
 * another operation must stay at its default. */
typedef struct sampling_rt_spec {
  size_t size;
  sampling_rt_op op;       /* Default SAMPLING_RT_OP_SAMPLE. */
  sampling_rt_dtype dtype; /* Of the logits or scores: F32, F16 or BF16. No default. */
  int64_t vocab;           /* 1 to 2^22. No default. For TOPK, the longest row expected. */
  /* SAMPLE: the largest top-k expected, or 0 (default); it affects speed only.
   * TOPK: how many to select, 1 to 8192. */
  int64_t k;
  int32_t deterministic; /* 1 (default) or 0. */
  sampling_rt_ties ties; /* SAMPLE. */
  const char* chain; /* SAMPLE: a preset, or stages such as "top_k,temperature". Null means "hf". */
  sampling_rt_sort sort; /* TOPK. */
} sampling_rt_spec;

SAMPLING_RT_API void sampling_rt_spec_init(sampling_rt_spec* spec, size_t size);

/* The canonical form, as JSON. Specs with one canonical form share one module. */
SAMPLING_RT_API sampling_rt_result sampling_rt_spec_to_json(const sampling_rt_spec* spec,
                                                            char** json);

/* ---- Modules and kernels ---- */

typedef int32_t sampling_rt_origin;
enum {
  SAMPLING_RT_ORIGIN_NONE = 0, /* The CPU back end has no module. */
  SAMPLING_RT_ORIGIN_BUILT = 1,
  SAMPLING_RT_ORIGIN_MEMORY = 2,
  SAMPLING_RT_ORIGIN_DISK = 3
};

/* How one request for a module was met. */
typedef struct sampling_rt_module_info {
  size_t size;
  sampling_rt_origin origin;
  int32_t arch; /* 90 for sm_90. */
  double seconds;
  char key[40]; /* 32 hexadecimal digits. */
} sampling_rt_module_info;

SAMPLING_RT_API void sampling_rt_module_info_init(sampling_rt_module_info* info, size_t size);

/* Puts a module in the cache, or fails, without loading it. Needs no GPU and no driver, and does
 * not start CUDA. `arch` is, for example, "sm_90". `info` may be null. */
SAMPLING_RT_API sampling_rt_result sampling_rt_prewarm(sampling_rt_runtime* runtime,
                                                       const sampling_rt_spec* spec,
                                                       const char* arch,
                                                       sampling_rt_module_info* info);

/* Called as each module is done, by one thread at a time. `module` is its JSON in the report. */
typedef void (*sampling_rt_progress)(void* user, const char* module, int64_t done, int64_t total);

typedef struct sampling_rt_manifest_args {
  size_t size;
  const char* manifest; /* JSON text: {"specs": [...]}. */
  /* Such as "sm_80,sm_90", in place of the manifest's. Where neither names one, this machine's GPUs
   * are taken, which starts CUDA. */
  const char* archs;
  int32_t jobs;                  /* Compiles at once. 0 (default): one for each core. */
  int32_t check;                 /* 1: compile nothing, and report what is missing. */
  sampling_rt_progress progress; /* May be null. */
  void* user;
} sampling_rt_manifest_args;

SAMPLING_RT_API void sampling_rt_manifest_args_init(sampling_rt_manifest_args* args, size_t size);

/* Prewarms every module of a manifest. One that fails stops no other: the result is then
 * SAMPLING_RT_COMPILE_FAILED, or SAMPLING_RT_NOT_CACHED if some are only missing, and there is a
 * report all the same. The report is JSON, for sampling_rt_free_text(); it is null if the manifest
 * could not be read. */
SAMPLING_RT_API sampling_rt_result sampling_rt_prewarm_manifest(
    sampling_rt_runtime* runtime, const sampling_rt_manifest_args* args, char** report);

/* Owned by its runtime, and valid as long as that lives. */
typedef struct sampling_rt_kernel sampling_rt_kernel;

/* A device is one of these, or the ordinal of a GPU, which stands for its primary context. */
enum {
  SAMPLING_RT_DEVICE_CURRENT = -1, /* The CUDA context that is current on the calling thread. */
  SAMPLING_RT_DEVICE_CPU = -2
};

/* Finds or builds the module and loads it into the device's context, so that no launch has to.
 * `info` may be null. */
SAMPLING_RT_API sampling_rt_result sampling_rt_get_kernel(sampling_rt_runtime* runtime,
                                                          const sampling_rt_spec* spec,
                                                          int32_t device,
                                                          const sampling_rt_kernel** kernel,
                                                          sampling_rt_module_info* info);

/* ---- Sampling ---- */

/* Bits of a row's status. */
enum {
  SAMPLING_RT_ROW_NAN = 1,          /* The row has a NaN, which was not chosen. */
  SAMPLING_RT_ROW_EMPTY = 2,        /* It has nothing to choose, and the token is 0. */
  SAMPLING_RT_ROW_BAD_PARAMETER = 4 /* One of its parameters is invalid, and the token is greedy. */
};

/* Values that take the place of a scalar parameter when `data` is not null. */
typedef struct sampling_rt_array {
  const void* data;
  sampling_rt_dtype dtype; /* F32 or F64 for a real parameter, I32 or I64 for an integer one. */
  int32_t single;          /* 0: one element per row. 1: one element, which acts as the scalar. */
} sampling_rt_array;

enum { SAMPLING_RT_DENSE = -1 };

typedef struct sampling_rt_sample_args {
  size_t size;
  const void* logits; /* batch rows of the spec's dtype. Only element alignment is needed. */
  int64_t batch;      /* 0 does nothing. batch * draws is at most 2^27 - 1. */
  int64_t row_stride; /* In elements: vocab or more, 0 to repeat a row, or DENSE (default). */
  int64_t draws;      /* Per row, at position, position + 1, ... Default 1. */
  void* tokens;       /* Output: batch x draws ids. */
  uint32_t* status;   /* Optional output: SAMPLING_RT_ROW_* bits for each row. */
  sampling_rt_dtype token_dtype; /* I32 (default) or I64. */

  float temperature; /* Finite and at least 0, which is greedy. Default 1. */
  float top_p;       /* In (0, 1]. Default 1, which is off. */
  float min_p;       /* In [0, 1]. Default 0, which is off. */
  int64_t top_k;     /* Off at 0 (default) or less, and at vocab or more. */
  uint64_t seed;     /* Row r draws with sampling_rt_row_seed(seed, r). Default 0. */
  uint64_t position; /* Advance it for each token of a request. Default 0. */

  sampling_rt_array temperatures;
  sampling_rt_array top_ps;
  sampling_rt_array min_ps;
  sampling_rt_array top_ks;
  sampling_rt_array seeds;
  sampling_rt_array positions;

  /* 0 (default) lets the library choose. 1 forces the route without clusters; 2, 4 and 8 need
   * sm_90 or newer. Deterministic tokens do not depend on it. */
  int64_t blocks_per_row;
} sampling_rt_sample_args;

SAMPLING_RT_API void sampling_rt_sample_args_init(sampling_rt_sample_args* args, size_t size);

/* A cudaStream_t or a CUstream. */
typedef struct CUstream_st* sampling_rt_stream;

/* With a GPU kernel, one asynchronous launch that may be captured in a graph: every pointer is to
 * device memory, and the kernel's context is current. With a CPU kernel, every pointer is to host
 * memory, `stream` is null, and the tokens are there on return. */
SAMPLING_RT_API sampling_rt_result sampling_rt_sample(const sampling_rt_kernel* kernel,
                                                      const sampling_rt_sample_args* args,
                                                      sampling_rt_stream stream);

/* The same on host memory, with either kind of kernel. For a GPU it allocates, copies and waits, so
 * it is for tools and tests, not for serving. */
SAMPLING_RT_API sampling_rt_result sampling_rt_sample_host(const sampling_rt_kernel* kernel,
                                                           const sampling_rt_sample_args* args);

/* The seed of `row` when a batch has one seed. For row 0 it is `seed`. */
SAMPLING_RT_API uint64_t sampling_rt_row_seed(uint64_t seed, uint64_t row);

/* ---- Top-K selection ---- */

/* Integer arrays are I32 or I64, with an element for each row unless noted. */
typedef struct sampling_rt_topk_args {
  size_t size;
  const void* scores; /* batch rows of the spec's dtype. Only element alignment is needed. */
  int64_t batch;      /* 0 does nothing. At most 2^27 - 1. */
  int64_t columns;    /* In a row: from 1 to the spec's vocab. No default. */
  int64_t row_stride; /* In elements: columns or more, 0 to repeat a row, or DENSE (default). */
  void* indices;      /* Output: batch x k. A row with fewer than k scores ends in -1s. */
  void* values;       /* Optional output: the scores at those indices, and -inf for each -1. */
  uint32_t* status;   /* Optional output: ROW_BAD_PARAMETER where an index could not be mapped. */
  sampling_rt_dtype index_dtype; /* I32 (default) or I64. */

  /* This many consecutive rows (default 1) are one request's, as in multi-token prediction. */
  int32_t rows_per_request;

  /* A row's window begins at its start (default 0), and indices count from there. It runs to its
   * end, or for its length, or else to the row's end. All three are clamped to the row. */
  sampling_rt_array starts;
  sampling_rt_array ends;
  sampling_rt_array lengths; /* One for each request. Row j of n has length - n + 1 + j. */

  /* An index i is first shifted by its row's offset. With a page table it then becomes
   * pages[i / page_size] * page_size + i % page_size. It becomes -1 if that lies outside the table,
   * is negative, or does not fit index_dtype. */
  sampling_rt_array offsets;
  const int32_t* page_table; /* page_table_height rows of page_table_width pages. */
  int64_t page_table_height;
  int64_t page_table_width;
  int64_t page_table_stride;         /* As row_stride. */
  int64_t page_size;                 /* In tokens. Default 1. */
  sampling_rt_array page_table_rows; /* The table's row for each row. Default: its request. */

  int64_t blocks_per_row; /* As in sampling_rt_sample_args. */
} sampling_rt_topk_args;

SAMPLING_RT_API void sampling_rt_topk_args_init(sampling_rt_topk_args* args, size_t size);

/* The k best scores of each row, with a SAMPLING_RT_OP_TOPK kernel. Memory and streams are as for
 * sampling_rt_sample() and sampling_rt_sample_host(). */
SAMPLING_RT_API sampling_rt_result sampling_rt_topk(const sampling_rt_kernel* kernel,
                                                    const sampling_rt_topk_args* args,
                                                    sampling_rt_stream stream);

SAMPLING_RT_API sampling_rt_result sampling_rt_topk_host(const sampling_rt_kernel* kernel,
                                                         const sampling_rt_topk_args* args);

/* ---- Audit ---- */

typedef int32_t sampling_rt_check;
enum { SAMPLING_RT_CHECK_SKIPPED = 0, SAMPLING_RT_CHECK_PASSED = 1, SAMPLING_RT_CHECK_FAILED = 2 };

typedef struct sampling_rt_audit_report {
  size_t size;
  int32_t passed;
  int32_t conclusive; /* 0 if a sampler that is always greedy would have passed too. */
  uint64_t draws;
  uint64_t out_of_range;
  uint64_t violations;  /* Tokens that the filters certainly remove. */
  double allowed_mean;  /* The mean number of tokens that they might keep. */
  uint64_t divergences; /* Tokens other than the greedy one. */
  double expected_divergences;
  double p_value; /* Of the fit to the distribution; an upper bound. The audit fails below 1e-6. */
  sampling_rt_check replay;             /* The same seed gave the same tokens. */
  sampling_rt_check per_row_parameters; /* Arrays gave the tokens that scalars gave. */
} sampling_rt_audit_report;

SAMPLING_RT_API void sampling_rt_audit_report_init(sampling_rt_audit_report* report, size_t size);

/* Draws as sampling_rt_sample_host() does, into args->tokens, and checks the draws in float64.
 * The rows must draw independently, so the seed is a scalar. A failed audit is not an error: the
 * result is SAMPLING_RT_OK, and `passed` is 0. */
SAMPLING_RT_API sampling_rt_result sampling_rt_audit(const sampling_rt_kernel* kernel,
                                                     const sampling_rt_sample_args* args,
                                                     sampling_rt_audit_report* report);

/* Checks the ids that any sampler left in args->tokens. Every pointer is to host memory. Seeds,
 * positions and the tie rule are that sampler's own affair, and any choice of them passes. */
SAMPLING_RT_API sampling_rt_result sampling_rt_audit_tokens(const sampling_rt_spec* spec,
                                                            const sampling_rt_sample_args* args,
                                                            sampling_rt_audit_report* report);

#ifdef __cplusplus
}
#endif

#endif /* SAMPLING_RT_H */
