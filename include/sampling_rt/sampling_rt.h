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

/* ---- Limits ---- */

/* As of this header's release. A later library may allow more. */
enum {
  SAMPLING_RT_MAX_VOCAB = 1 << 22,
  SAMPLING_RT_MAX_OUTPUTS = (1 << 27) - 1, /* Of batch * draws. */
  SAMPLING_RT_MAX_TOP_COUNT = 1024,        /* Of the top logprobs of a draw. */
  SAMPLING_RT_MAX_SELECTED = 8192,         /* Of k, for SAMPLING_RT_OP_TOPK. */
  SAMPLING_RT_MAX_SCORED = 128,            /* Of the tokens that a row is scored on. */
  SAMPLING_RT_MAX_CHAIN_DRAFTS = 64,
  SAMPLING_RT_MAX_TREE_NODES = 256
};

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
  /* These two are for the CPU back end, and change no result. */
  const char* cpu_threads; /* The most threads for one call, 1 to 1024. Default: one a core. */
  const char* cpu_isa;     /* avx512, avx2, sse4, neon or scalar. Default: the fastest there is. */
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
  uint64_t row_status; /* Every SAMPLING_RT_ROW_* bit that a call has raised, until it is taken. */
} sampling_rt_stats;

/* Does not synchronize with any device. */
SAMPLING_RT_API sampling_rt_result sampling_rt_get_stats(const sampling_rt_runtime* runtime,
                                                         sampling_rt_stats* stats, size_t size);

/* Gives the row_status of sampling_rt_stats and clears it, so that a server can poll it as an
 * alarm. A bit that is raised meanwhile shows in this call or the next. Does not synchronize. */
SAMPLING_RT_API sampling_rt_result sampling_rt_take_row_status(sampling_rt_runtime* runtime,
                                                               uint64_t* row_status);

/* The driver, NVRTC, the devices and the cache folder as JSON, with a remedy for what is missing.
 * Starts CUDA. Free the text with sampling_rt_free_text(). */
SAMPLING_RT_API sampling_rt_result sampling_rt_describe_system(sampling_rt_runtime* runtime,
                                                               char** json);

/* ---- Specs ---- */

typedef int32_t sampling_rt_op;
enum {
  SAMPLING_RT_OP_SAMPLE = 1,
  SAMPLING_RT_OP_TOPK = 2,
  SAMPLING_RT_OP_FILTER = 3,
  SAMPLING_RT_OP_VERIFY = 4,
  SAMPLING_RT_OP_SCORE = 5
};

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
  SAMPLING_RT_TIES_ALL = 1,   /* It keeps them all. Not for TOPK. */
  SAMPLING_RT_TIES_LAST = 2,  /* Equal values rank by larger index. Only for TOPK. */
  SAMPLING_RT_TIES_TOP_K = 3  /* ALL at the top-k cut, and FIRST at top-p. Not for TOPK. */
};

/* The order of the indices that SAMPLING_RT_OP_TOPK writes. Only a deterministic spec may sort. */
typedef int32_t sampling_rt_sort;
enum {
  SAMPLING_RT_SORT_NONE = 0,      /* Any order; in a deterministic spec, ascending. */
  SAMPLING_RT_SORT_ASCENDING = 1, /* By index. */
  SAMPLING_RT_SORT_VALUE = 2      /* Larger score first, then as `ties` says. */
};

/* What the elements of a row are. Probabilities are weights, which need not sum to 1. */
typedef int32_t sampling_rt_values;
enum {
  SAMPLING_RT_LOGITS = 0,
  SAMPLING_RT_PROBS = 1,
  SAMPLING_RT_LOGPROBS = 2 /* Only as the output of FILTER. */
};

typedef int32_t sampling_rt_logprobs;
enum {
  SAMPLING_RT_LOGPROBS_NONE = 0,
  SAMPLING_RT_LOGPROBS_RAW = 1,       /* Of the row as it was given. */
  SAMPLING_RT_LOGPROBS_PROCESSED = 2, /* Of the distribution that was drawn from. */
  SAMPLING_RT_LOGPROBS_SCALED = 3     /* After the edits and the temperature, with nothing cut. */
};

/* When SAMPLING_RT_OP_VERIFY accepts a draft. Each leaves the target's distribution as it is. */
typedef int32_t sampling_rt_rule;
enum {
  SAMPLING_RT_RULE_REJECTION = 0,   /* With probability min(1, p / q). For chains. */
  SAMPLING_RT_RULE_TARGET_ONLY = 1, /* With its share of the target's mass. */
  SAMPLING_RT_RULE_MATCH = 2,       /* If it is the token that sampling_rt_sample() gives. */
  SAMPLING_RT_RULE_BLOCK = 3        /* By block verification, which accepts more than REJECTION. */
};

/* What is fixed when a kernel is compiled. Batch size and parameter values are not. A field of
 * another operation must stay at its default. SCORE and VERIFY have the fields of SAMPLE too, and
 * so does FILTER, but for `logprobs`, `entropy` and `kept`. */
typedef struct sampling_rt_spec {
  size_t size;
  sampling_rt_op op;       /* Default SAMPLING_RT_OP_SAMPLE. */
  sampling_rt_dtype dtype; /* Of the logits or scores: F32, F16 or BF16. No default. */
  int64_t vocab;           /* 1 to 2^22. No default. For TOPK, the longest row expected. */
  /* SAMPLE: the largest top-k expected, or 0 (default); it affects speed only.
   * TOPK: the most that a launch selects, 1 to 8192. */
  int64_t k;
  int32_t deterministic; /* 1 (default) or 0. */
  sampling_rt_ties ties;
  const char* chain; /* SAMPLE: a preset, or stages such as "top_k,temperature". Null means "hf". */
  sampling_rt_sort sort; /* TOPK. */

  sampling_rt_values input; /* SAMPLE. Default LOGITS, which logit_bias and penalties need. */
  /* SAMPLE: 1 lets calls have these, and 0 (default) makes a kernel that pays nothing for them.
   * With logit_bias, penalties, bans, logprobs, kept, sharded, SCORE or VERIFY, vocab is at most
   * 2^20. */
  int32_t bitmask;
  int32_t logit_bias;
  int32_t penalties;
  sampling_rt_logprobs logprobs; /* For SCORE, NONE (default) means RAW. */

  sampling_rt_values output; /* FILTER. Default PROBS. */
  sampling_rt_rule rule;     /* VERIFY. */
  /* These three are for the rules REJECTION and BLOCK. */
  sampling_rt_values draft;      /* What draft_values holds. Default PROBS. */
  sampling_rt_dtype draft_dtype; /* 0 (default) is F32 for probabilities, and `dtype` for logits. */
  int64_t draft_vocab; /* The width of a draft's row, if it is below vocab; or 0 (default). */

  /* SAMPLE: as `bitmask`. The entropy needs `logprobs`. */
  int32_t bans;
  int32_t entropy;
  int32_t kept;
  int32_t gradient; /* SCORE. */
  int32_t sharded;  /* SAMPLE and SCORE: 1 for the functions that take shards, and no others. */

  /* SAMPLE: as `bitmask`, for an input of LOGITS and a vocab of at most 2^20. The first six are
   * stages. 1 puts one in its place in the chain "hf" or "llamacpp", and any other chain must list
   * it. A stage that the chain lists is on, whatever its field says. */
  int32_t top_n_sigma;
  int32_t typical_p;
  int32_t epsilon_cutoff;
  int32_t eta_cutoff;
  int32_t xtc;
  int32_t dynatemp;
  int32_t min_keep;
  /* These three read the history, so each turns on `penalties` too. */
  int32_t penalty_last_n;
  int32_t dry;
  int32_t no_repeat_ngram;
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
  int32_t arch; /* The module's: 90 for sm_90. It may be a lower minor version than the GPU's. */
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
  /* May be null. Asked before each module, by one thread at a time. If it returns other than 0, the
   * module is only looked for, as with `check`. */
  int32_t (*should_stop)(void* user);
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

/* ---- The cache ---- */

/* These two need no runtime, and other processes may use the cache meanwhile. `options` names the
 * folders, and may be null. Free their JSON with sampling_rt_free_text(). */

/* Reads and checks every entry of every folder. One that is not sound has the field "damage". */
SAMPLING_RT_API sampling_rt_result sampling_rt_describe_cache(const sampling_rt_options* options,
                                                              char** json);

typedef struct sampling_rt_prune_args {
  size_t size;
  int64_t max_bytes;      /* 0 removes every entry. -1 (default) is the cache's own cap. */
  double max_age_seconds; /* Since an entry's last use. -1 (default) is no limit. */
} sampling_rt_prune_args;

SAMPLING_RT_API void sampling_rt_prune_args_init(sampling_rt_prune_args* args, size_t size);

/* Removes the least recently used entries of the writable folder, and what is left of failed
 * writes. The report counts what went and what stayed. */
SAMPLING_RT_API sampling_rt_result sampling_rt_prune_cache(const sampling_rt_options* options,
                                                           const sampling_rt_prune_args* args,
                                                           char** report);

/* ---- Sampling ---- */

/* Bits of a row's status. */
enum {
  SAMPLING_RT_ROW_NAN = 1,           /* The row has a NaN, which was not chosen. */
  SAMPLING_RT_ROW_EMPTY = 2,         /* It has nothing to choose, and the token is 0. */
  SAMPLING_RT_ROW_BAD_PARAMETER = 4, /* A parameter is invalid, and the token is greedy. */
  SAMPLING_RT_ROW_BAD_ID = 8         /* An id, a draft or a link is invalid, and is left out. */
};

/* Values that take the place of a scalar parameter when `data` is not null. */
typedef struct sampling_rt_array {
  const void* data;
  sampling_rt_dtype dtype; /* Any float for a real parameter, and I32 or I64 for an integer one. */
  int32_t single;          /* One of the values below. */
} sampling_rt_array;

enum {
  SAMPLING_RT_PER_ROW = 0, /* An element for each row. */
  SAMPLING_RT_SINGLE = 1,  /* One element, which acts as the scalar. */
  /* One element, which acts as an array that repeats it. Only a seed tells the two apart: a scalar
   * is mixed with each row's number, and an array's elements are not. */
  SAMPLING_RT_REPEATED = 2
};

enum { SAMPLING_RT_DENSE = -1 };

/* A list of `width` elements for each row. A zeroed one is absent. */
typedef struct sampling_rt_lists {
  const void* data;
  sampling_rt_dtype dtype; /* I32 or I64 for ids, F32 or F64 for values. */
  int32_t width;
  int64_t row_stride; /* In elements: width or more, 0 to repeat a list, or DENSE. */
} sampling_rt_lists;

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

  /* 0 (default) lets the library choose. 1 forces the route without clusters; 2, 4, 8 and 16
   * need sm_90 or newer. Deterministic tokens do not depend on it. */
  int64_t blocks_per_row;
  /* 1 keeps the launch from overlapping the end of the kernel before it. Default 0. */
  int64_t ordinary_launch;

  /* Row r reads row row_indices[r] of logits, which has logits_rows. Any other index is a bad
   * parameter, and reads row 0. Everything else is still by r. */
  sampling_rt_array row_indices;
  int64_t logits_rows;
  uint8_t* valid; /* Optional output: 1 for each row whose status is 0, and otherwise 0. */

  /* The mask, the bias and the penalties come before the chain, in this order. Each needs its field
   * of the spec. */

  /* I32 words. Token i is allowed if bit i % 32 of word i / 32 is set. A mask may be up to 2%
   * short of the vocab, and then bans the tokens past it. */
  sampling_rt_lists bitmask;
  sampling_rt_array bitmask_indices; /* Each row's mask, or -1 for none. Default: its own. */
  int64_t bitmask_rows;              /* How many masks there are. Only with bitmask_indices. */

  /* Each value is added to its id's logit, in order. In every list of ids, -1 is padding. */
  sampling_rt_lists bias_ids;
  sampling_rt_lists bias_values;

  sampling_rt_lists prompt_tokens;
  sampling_rt_lists output_tokens; /* At most 2000000 wide. */
  float repetition_penalty;        /* Finite and above 0. Default 1. For tokens of either list. */
  float frequency_penalty;         /* Finite. Default 0. Times the token's count in the output. */
  float presence_penalty;          /* Finite. Default 0. Once, if that count is above 0. */
  int32_t top_count; /* Of top_ids and top_logprobs for each draw: 0 (default) to 1024. */
  sampling_rt_array repetition_penalties;
  sampling_rt_array frequency_penalties;
  sampling_rt_array presence_penalties;

  /* Optional outputs for each draw, which need the spec's logprobs. Ranks and ids are of
   * token_dtype. What is unused, as in a row with nothing to choose, is -1 or -inf. */
  float* logprob;
  void* rank; /* From 1: the token's place in the order. */
  void* top_ids;
  float* top_logprobs;

  int64_t token_row_stride; /* Of tokens, in elements: draws or more, or DENSE (default). */
  /* 1 keeps exactly top_k tokens under any `ties`. TIES_ALL then holds for top-p alone. */
  int64_t exact_top_k;

  /* Versions 1 and 2 draw from one distribution, but give other tokens under top-p alone, where 2
   * is faster. 0 (default) is 1 for a deterministic spec, and otherwise 2. */
  int64_t draw_version;

  /* Optional: how much of each row's list counts. Nothing past that is read, nor is any of a
   * history that the row's penalties do not use. A length outside 0 to the width is a bad
   * parameter. */
  sampling_rt_array bias_lengths;
  sampling_rt_array prompt_lengths;
  sampling_rt_array output_lengths;

  /* In place of prompt_tokens: a bit for each token, laid out as in `bitmask`. In place of
   * output_tokens: each token's count, from 0 to 2000000. Either may be up to 2% short. */
  sampling_rt_lists prompt_bitmask;
  sampling_rt_lists output_counts;

  /* Row r takes its parameters, its seed, its lists and their lengths from slot slots[r], so those
   * arrays have slot_count rows. Logits, positions, masks and outputs stay by row. A slot outside 0
   * to slot_count - 1 is a bad parameter, and its row gets no bias, penalty or ban. */
  sampling_rt_array slots;
  int64_t slot_count;

  /* In place of prompt_tokens and output_tokens: one list, at most 2000000 wide, whose first
   * prompt_lengths ids are the prompt. history_lengths is optional, and counts both parts. */
  sampling_rt_lists history_tokens;
  sampling_rt_array history_lengths;

  /* Bans, which need the spec's. They act as a mask does, and go by slot. */

  /* Only these may be drawn, unless a row's list is empty. Lengths are optional, as above. */
  sampling_rt_lists allowed_tokens;
  sampling_rt_array allowed_lengths;

  /* These may not be drawn while the row's position is below banned_until. With a request's stop
   * tokens, that is its min_tokens. The default, INT64_MAX, is for ever. */
  sampling_rt_lists banned_tokens;
  sampling_rt_array banned_lengths;
  int64_t banned_until;
  sampling_rt_array banned_untils;

  /* Word i is the ids of bad_words from bad_word_offsets[i] up to bad_word_offsets[i + 1]. Its last
   * token may not be drawn while the others end the output, which is output_tokens or part of
   * history_tokens. So they need the spec's penalties too. The counts of words are optional. */
  sampling_rt_lists bad_words;
  sampling_rt_lists bad_word_offsets;
  sampling_rt_array bad_word_counts;

  /* Optional output for each draw, which needs the spec's entropy: in nats, that of the
   * distribution which the logprobs describe. */
  float* entropy;

  /* Optional outputs for each draw, which need the spec's kept: the tokens that it was drawn among.
   * Counts and ids are of token_dtype. */
  void* kept_count;
  void* kept_ids;         /* The first kept_width of them in the order, and then -1. */
  uint32_t* kept_bitmask; /* All of them, laid out as in `bitmask`: (vocab + 31) / 32 words. */
  int32_t kept_width;     /* From 0 (default) to 2^20. */

  /* 1: a rank counts every token at or above the chosen one's value, as vLLM's does. Default 0. */
  int32_t rank_counts_ties;

  /* The extra stages. Each needs its field of the spec, and acts on what earlier stages kept. */
  float top_n_sigma;       /* Finite. Off at 0 (default) or less. */
  float typical_p;         /* In (0, 1]. Default 1, which is off. */
  float epsilon_cutoff;    /* In [0, 1]. Default 0, which is off. */
  float eta_cutoff;        /* In [0, 1]. Default 0, which is off. */
  float xtc_threshold;     /* In [0, 1]. Default 0.1. Off above 0.5. */
  float xtc_probability;   /* In [0, 1]. Default 0. The seed and the position toss its coin. */
  float dynatemp_range;    /* Finite and at least 0. Default 0, which is off. */
  float dynatemp_exponent; /* Finite and at least 0. Default 1. */
  int64_t min_keep;        /* No filter leaves fewer tokens. Off at 1 (default) or less. */
  sampling_rt_array top_n_sigmas;
  sampling_rt_array typical_ps;
  sampling_rt_array epsilon_cutoffs;
  sampling_rt_array eta_cutoffs;
  sampling_rt_array xtc_thresholds;
  sampling_rt_array xtc_probabilities;
  sampling_rt_array dynatemp_ranges;
  sampling_rt_array dynatemp_exponents;
  sampling_rt_array min_keeps;

  /* These read the prompt and then the output in order, so neither may be a bitmask or counts. Each
   * needs its field of the spec. */
  int64_t penalty_last_n; /* The penalties see only this many last tokens; all at -1 (default). */
  /* DRY takes multiplier * base^(n - allowed_length) off the logit of a token that would continue a
   * repeat of n >= allowed_length tokens. It comes after the penalties. */
  float dry_multiplier;           /* Finite and at least 0. Default 0, which is off. */
  float dry_base;                 /* Finite and at least 1. Default 1.75. */
  int64_t dry_allowed_length;     /* From 1 to 256. Default 2. */
  sampling_rt_lists dry_breakers; /* No repeat includes these tokens, and DRY spares them. */
  sampling_rt_array dry_breaker_lengths;
  int64_t no_repeat_ngram_size; /* From 0 (default), which is off, to 256. */
  sampling_rt_array penalty_last_ns;
  sampling_rt_array dry_multipliers;
  sampling_rt_array dry_bases;
  sampling_rt_array dry_allowed_lengths;
  sampling_rt_array no_repeat_ngram_sizes;
} sampling_rt_sample_args;

SAMPLING_RT_API void sampling_rt_sample_args_init(sampling_rt_sample_args* args, size_t size);

/* A cudaStream_t or a CUstream. */
typedef struct CUstream_st* sampling_rt_stream;

/* With a GPU kernel, one asynchronous launch that may be captured in a graph: every pointer is to
 * device memory, and the kernel's context is current. With a CPU kernel, every pointer is to host
 * memory, `stream` is null, and the tokens are there on return. In every operation, an output that
 * overlaps another array of the call is refused. */
SAMPLING_RT_API sampling_rt_result sampling_rt_sample(const sampling_rt_kernel* kernel,
                                                      const sampling_rt_sample_args* args,
                                                      sampling_rt_stream stream);

/* The same on host memory, with either kind of kernel. For a GPU it allocates, copies and waits, so
 * it is for tools and tests, not for serving. */
SAMPLING_RT_API sampling_rt_result sampling_rt_sample_host(const sampling_rt_kernel* kernel,
                                                           const sampling_rt_sample_args* args);

/* The seed of `row` when a batch has one seed. For row 0 it is `seed`. */
SAMPLING_RT_API uint64_t sampling_rt_row_seed(uint64_t seed, uint64_t row);

/* ---- Filtering ---- */

typedef struct sampling_rt_filter_args {
  size_t size;
  void* out;                   /* Output: batch rows of vocab elements, apart from the logits. */
  int64_t out_row_stride;      /* In elements: vocab or more, or DENSE (default). */
  sampling_rt_dtype out_dtype; /* F32 (default), or the spec's dtype. */
} sampling_rt_filter_args;

SAMPLING_RT_API void sampling_rt_filter_args_init(sampling_rt_filter_args* args, size_t size);

/* Writes the distribution that `sampling` would draw from, with a SAMPLING_RT_OP_FILTER kernel:
 * probabilities, their logarithms, or logits divided by the temperature with -inf for what is cut.
 * The fields of `sampling` that concern the draw or its outputs stay at their defaults, though
 * banned_until reads the position, and XTC both that and the seed. Memory and streams are as for
 * sampling_rt_sample() and sampling_rt_sample_host(). */
SAMPLING_RT_API sampling_rt_result sampling_rt_filter(const sampling_rt_kernel* kernel,
                                                      const sampling_rt_sample_args* sampling,
                                                      const sampling_rt_filter_args* args,
                                                      sampling_rt_stream stream);

SAMPLING_RT_API sampling_rt_result sampling_rt_filter_host(const sampling_rt_kernel* kernel,
                                                           const sampling_rt_sample_args* sampling,
                                                           const sampling_rt_filter_args* args);

/* ---- Scoring ---- */

typedef struct sampling_rt_score_args {
  size_t size;
  /* 0 to 128 ids for each row. An id of -1 is skipped, and gets a logprob of 0. One that has no
   * probability gets -inf. Both get a rank of -1. */
  sampling_rt_lists tokens;

  /* Optional output, which needs the spec's gradient: batch rows of vocab elements of its dtype.
   * Given a loss's gradients with respect to the logprobs and the entropies, of which either may be
   * null for zeros, it gets those with respect to each row's logits. The kept set counts as fixed.
   * A repetition penalty is refused unless the logprobs are RAW. */
  void* gradient;
  int64_t gradient_row_stride; /* In elements: vocab or more, or DENSE (default). */
  const float* logprob_gradient;
  const float* entropy_gradient; /* It needs the spec's entropy. */
} sampling_rt_score_args;

SAMPLING_RT_API void sampling_rt_score_args_init(sampling_rt_score_args* args, size_t size);

/* Reports what sampling_rt_sample() would if it drew the given tokens, bit for bit, with a
 * SAMPLING_RT_OP_SCORE kernel. The outputs are those of `sampling`: a logprob and a rank for each
 * token, and one of every other for each row. Its tokens, draws, seed and draw_version stay at
 * their defaults, and so does its position without banned_until. Memory and streams are as for
 * sampling_rt_sample() and sampling_rt_sample_host(). */
SAMPLING_RT_API sampling_rt_result sampling_rt_score(const sampling_rt_kernel* kernel,
                                                     const sampling_rt_sample_args* sampling,
                                                     const sampling_rt_score_args* args,
                                                     sampling_rt_stream stream);

SAMPLING_RT_API sampling_rt_result sampling_rt_score_host(const sampling_rt_kernel* kernel,
                                                          const sampling_rt_sample_args* sampling,
                                                          const sampling_rt_score_args* args);

/* ---- Sharded logits ---- */

/* The ranks of a group each hold some columns of the logits, and each gets what
 * sampling_rt_sample() or sampling_rt_score() gives for the whole rows. Every rank takes the same
 * steps, with a sharded kernel and with the arguments of the whole batch. The collectives are the
 * caller's.
 *
 *   1. sampling_rt_plan_shards().
 *   2. On the route by rows, an all-to-all: rank r gets the shard's rows from r * share on.
 *   3. sampling_rt_begin_shards(), which writes `message`.
 *   4. An all-gather of the messages.
 *   5. sampling_rt_finish_shards(), which writes the outputs. */

typedef int32_t sampling_rt_route;
enum {
  SAMPLING_RT_ROUTE_ANY = 0,       /* CANDIDATES where the arguments allow it. */
  SAMPLING_RT_ROUTE_ROWS = 1,      /* Each rank takes its share of the rows, whole. */
  SAMPLING_RT_ROUTE_CANDIDATES = 2 /* Each rank sends the best tokens of its columns. */
};

typedef struct sampling_rt_shard_args {
  size_t size;
  int32_t ranks; /* 1 to 32. */
  int32_t rank;
  /* In host memory: how many columns each rank has. They follow each other in the order of the
   * ranks. Those past the vocab are padding, and are never read. */
  const int64_t* widths;
  /* A promise that each row is greedy or has a top-k of at most this, or 0 (default) for none. On
   * the route by candidates, any other row has a bad parameter. Scalars need no promise. */
  int64_t top_k_bound;
  sampling_rt_route route; /* Default ANY. CANDIDATES fails with the reason, if there is one. */
  void* message;           /* Output of step 3: message_bytes, aligned to 8. */
  const void* messages;    /* Input of step 5: those of every rank, one after the other. */
} sampling_rt_shard_args;

SAMPLING_RT_API void sampling_rt_shard_args_init(sampling_rt_shard_args* args, size_t size);

typedef struct sampling_rt_shard_plan {
  size_t size;
  sampling_rt_route route; /* ROWS or CANDIDATES. */
  int64_t share;           /* ROWS: how many rows each rank takes, until none are left. */
  int64_t first_row;       /* The rows that this rank reads in step 3. */
  int64_t rows;
  int64_t message_bytes;
} sampling_rt_shard_plan;

SAMPLING_RT_API void sampling_rt_shard_plan_init(sampling_rt_shard_plan* plan, size_t size);

/* It follows from the arguments alone, and reads no array but the widths. In each of these
 * functions, `scoring` is null for a SAMPLE kernel. */
SAMPLING_RT_API sampling_rt_result sampling_rt_plan_shards(const sampling_rt_kernel* kernel,
                                                           const sampling_rt_sample_args* sampling,
                                                           const sampling_rt_score_args* scoring,
                                                           const sampling_rt_shard_args* shards,
                                                           sampling_rt_shard_plan* plan);

/* On the route by candidates, the logits of `sampling` are this rank's shard. On the route by rows
 * they are what the all-to-all gave: from each rank in turn, `rows` rows of its width. The senders
 * have then applied any row_indices, taking row 0 for an invalid one, and a gradient has only this
 * rank's rows, with all their columns. Memory and streams are as for sampling_rt_sample(). */
SAMPLING_RT_API sampling_rt_result sampling_rt_begin_shards(const sampling_rt_kernel* kernel,
                                                            const sampling_rt_sample_args* sampling,
                                                            const sampling_rt_score_args* scoring,
                                                            const sampling_rt_shard_args* shards,
                                                            sampling_rt_stream stream);

/* It reads no logits. Where the ranks' seeds differ, they still get the same tokens. */
SAMPLING_RT_API sampling_rt_result
sampling_rt_finish_shards(const sampling_rt_kernel* kernel, const sampling_rt_sample_args* sampling,
                          const sampling_rt_score_args* scoring,
                          const sampling_rt_shard_args* shards, sampling_rt_stream stream);

/* These two are as sampling_rt_sample_host(). */
SAMPLING_RT_API sampling_rt_result sampling_rt_begin_shards_host(
    const sampling_rt_kernel* kernel, const sampling_rt_sample_args* sampling,
    const sampling_rt_score_args* scoring, const sampling_rt_shard_args* shards);

SAMPLING_RT_API sampling_rt_result sampling_rt_finish_shards_host(
    const sampling_rt_kernel* kernel, const sampling_rt_sample_args* sampling,
    const sampling_rt_score_args* scoring, const sampling_rt_shard_args* shards);

/* ---- Speculative decoding ---- */

/* How a GPU goes through the nodes. The result does not depend on it. */
typedef int32_t sampling_rt_schedule;
enum {
  SAMPLING_RT_SCHEDULE_AUTO = 0, /* As many nodes at once as fill the GPU, and the rest in turn. */
  SAMPLING_RT_SCHEDULE_IN_TURN = 1, /* One launch, which follows the accepted path. */
  SAMPLING_RT_SCHEDULE_AT_ONCE = 2  /* A launch for every node, and a short one for the path. */
};

/* A request has a row of target logits for each node: drafts + 1 in a chain, of which the last is
 * for the bonus token. Node 0 is the root. */
typedef struct sampling_rt_verify_args {
  size_t size;
  int64_t nodes;          /* 1 to 65 in a chain, and to 256 in a tree. No default. */
  int64_t request_stride; /* Of the logits, in elements. DENSE (default) is nodes rows. */

  /* A chain has nodes - 1 drafts, and -1 ends it. A tree has a token for each node; the root's is
   * not read, and -1 leaves a node out with all below it. */
  sampling_rt_lists draft_tokens;

  /* A tree has either parents, or the other two, with an element for each node and -1 for none. */
  sampling_rt_lists parents;
  sampling_rt_lists first_children;
  sampling_rt_lists next_siblings;

  /* For the rules REJECTION and BLOCK: a row for each draft, with the distribution that it was
   * drawn from. They go by slot. */
  const void* draft_values;
  int64_t draft_row_stride; /* As row_stride and request_stride. */
  int64_t draft_request_stride;
  /* 1 promises that each row of draft probabilities sums to 1, so that only a few of its elements
   * are read. With 0 (default) they are weights, and every row is read to be summed. */
  int64_t draft_normalized;

  /* The chain's parameters for draft logits. They get no mask, bias or penalties. */
  int64_t draft_top_k;
  float draft_temperature;
  float draft_top_p;
  float draft_min_p;
  sampling_rt_schedule schedule;
  sampling_rt_array draft_temperatures;
  sampling_rt_array draft_top_ps;
  sampling_rt_array draft_min_ps;
  sampling_rt_array draft_top_ks;

  /* RULE_TARGET_ONLY: from 0 to 1. Below 1 (default) they CHANGE THE DISTRIBUTION. A draft is also
   * accepted if its probability reaches the first, and its share is divided by the second. */
  float threshold_single;
  float threshold_acc;

  /* Optional outputs, of token_dtype. */
  void* accepted; /* For each request: how many drafts were accepted. */
  void* agreed;   /* In a chain: how many would be, if a rejection did not end it. Not for BLOCK. */
  void* path;     /* batch x nodes: the node that each token follows, and then -1. */
  int32_t adds_to_accepted; /* 1 adds to what is there, and 0 (default) replaces it. */
  int32_t adds_to_agreed;

  /* Optional: batch + 1 integers. The logits are then logits_rows packed rows, of which request r
   * has those from row_offsets[r] up to row_offsets[r + 1], and masks go by those rows. `nodes` is
   * the most that a request may have. One with more, or with rows that are not there, is a bad
   * parameter. That one, like one with no rows, has nothing to choose. With packed drafts that
   * leave out the roots, a request with no rows is a bad parameter too. */
  sampling_rt_array row_offsets;
  /* These need row_offsets. 1: draft_tokens is one list for all. It has an id for each row, of
   * which a root's is not read, or else for each row that is not a root. Default 0. */
  int32_t packed_drafts;
  int32_t packed_positions; /* 1: positions has an element for each row. Default 0. */
} sampling_rt_verify_args;

SAMPLING_RT_API void sampling_rt_verify_args_init(sampling_rt_verify_args* args, size_t size);

/* Verifies drafts with a SAMPLING_RT_OP_VERIFY kernel. `target` is as for sampling_rt_sample(),
 * but:
 * - batch counts requests, and row_stride is from node to node;
 * - tokens is batch x nodes, and gets the accepted drafts, one more token, and then -1;
 * - there is a mask, or an element of bitmask_indices, for each node of each request;
 * - there is a slot for each request, which its draft's temperature and filters also come from;
 * - the outputs for each draw are for each element of tokens, and a launch of their own writes
 *   them. They are what sampling_rt_score() gives, and describe nothing where the token is -1;
 * - draws, token_row_stride and row_indices stay at their defaults.
 * The token at depth d uses position + d. */
SAMPLING_RT_API sampling_rt_result sampling_rt_verify(const sampling_rt_kernel* kernel,
                                                      const sampling_rt_sample_args* target,
                                                      const sampling_rt_verify_args* args,
                                                      sampling_rt_stream stream);

SAMPLING_RT_API sampling_rt_result sampling_rt_verify_host(const sampling_rt_kernel* kernel,
                                                           const sampling_rt_sample_args* target,
                                                           const sampling_rt_verify_args* args);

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

  /* As in sampling_rt_sample_args. */
  int64_t blocks_per_row;
  int64_t ordinary_launch;

  int64_t index_row_stride; /* Of indices, in elements: k or more, or DENSE (default). */
  int64_t value_row_stride; /* The same for values. */
  int64_t lengths_by_row;   /* 1: lengths has each row's own length. Default 0. */

  /* How many to select, from 1 to the spec's k. The default, 0, is the spec's. */
  int64_t k;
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
  sampling_rt_check logprobs;           /* They, entropies and kept sets agree with float64. */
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

/* Checks the tokens that any verifier left in target->tokens: each must follow the target's
 * distribution at its node. The drafts must have been made as the verifier assumed, and the
 * requests must draw independently. Only the drafts and the tree of `args` are read, from host
 * memory. */
SAMPLING_RT_API sampling_rt_result sampling_rt_audit_verified(const sampling_rt_spec* spec,
                                                              const sampling_rt_sample_args* target,
                                                              const sampling_rt_verify_args* args,
                                                              sampling_rt_audit_report* report);

#ifdef __cplusplus
}
#endif

#endif /* SAMPLING_RT_H */
