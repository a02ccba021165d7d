// sampling_rt for C++17: the C ABI with initialized structs, ownership and exceptions.
// sampling_rt.h documents each field and function.
#pragma once

#include <sampling_rt/sampling_rt.h>

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>

namespace sampling_rt {

class Error : public std::runtime_error {
 public:
  Error(sampling_rt_result code, const std::string& message)
      : std::runtime_error(message), code_(code) {}

  [[nodiscard]] sampling_rt_result code() const noexcept { return code_; }

 private:
  sampling_rt_result code_;
};

namespace detail {

inline void check(sampling_rt_result result) {
  if (result != SAMPLING_RT_OK) throw Error(result, sampling_rt_last_error());
}

inline std::string take(char* text) {
  return std::unique_ptr<char, void (*)(char*)>(text, sampling_rt_free_text).get();
}

/// Calls a function that returns text through its last argument.
template <class Function, class... Args>
std::string text_from(Function function, Args... args) {
  char* text = nullptr;
  check(function(args..., &text));
  return take(text);
}

template <class Struct, void (*kInit)(Struct*, size_t)>
struct Initialized : Struct {
  Initialized() : Struct{} { kInit(this, sizeof(Struct)); }
};

}  // namespace detail

using Options = detail::Initialized<sampling_rt_options, sampling_rt_options_init>;
using SampleArgs = detail::Initialized<sampling_rt_sample_args, sampling_rt_sample_args_init>;
using FilterArgs = detail::Initialized<sampling_rt_filter_args, sampling_rt_filter_args_init>;
using ScoreArgs = detail::Initialized<sampling_rt_score_args, sampling_rt_score_args_init>;
using ShardArgs = detail::Initialized<sampling_rt_shard_args, sampling_rt_shard_args_init>;
using ShardPlan = detail::Initialized<sampling_rt_shard_plan, sampling_rt_shard_plan_init>;
using VerifyArgs = detail::Initialized<sampling_rt_verify_args, sampling_rt_verify_args_init>;
using TopKArgs = detail::Initialized<sampling_rt_topk_args, sampling_rt_topk_args_init>;
using ModuleInfo = detail::Initialized<sampling_rt_module_info, sampling_rt_module_info_init>;
using AuditReport = detail::Initialized<sampling_rt_audit_report, sampling_rt_audit_report_init>;
using ManifestArgs = detail::Initialized<sampling_rt_manifest_args, sampling_rt_manifest_args_init>;
using PruneArgs = detail::Initialized<sampling_rt_prune_args, sampling_rt_prune_args_init>;
using Stats = sampling_rt_stats;

struct Spec : detail::Initialized<sampling_rt_spec, sampling_rt_spec_init> {
  Spec() = default;
  Spec(sampling_rt_dtype logits_dtype, std::int64_t vocab_size, std::int64_t largest_top_k = 0) {
    dtype = logits_dtype;
    vocab = vocab_size;
    k = largest_top_k;
  }

  [[nodiscard]] static Spec topk(sampling_rt_dtype scores_dtype, std::int64_t longest_row,
                                 std::int64_t selected,
                                 sampling_rt_sort order = SAMPLING_RT_SORT_NONE) {
    Spec spec(scores_dtype, longest_row, selected);
    spec.op = SAMPLING_RT_OP_TOPK;
    spec.sort = order;
    return spec;
  }

  [[nodiscard]] std::string to_json() const {
    return detail::text_from(sampling_rt_spec_to_json, this);
  }
};

/// A parameter with one element per row.
inline sampling_rt_array per_row(const float* data) { return {data, SAMPLING_RT_F32, 0}; }
inline sampling_rt_array per_row(const double* data) { return {data, SAMPLING_RT_F64, 0}; }
inline sampling_rt_array per_row(const std::int32_t* data) { return {data, SAMPLING_RT_I32, 0}; }
inline sampling_rt_array per_row(const std::int64_t* data) { return {data, SAMPLING_RT_I64, 0}; }
inline sampling_rt_array per_row(const std::uint64_t* data) { return {data, SAMPLING_RT_I64, 0}; }

/// A scalar that is read when the kernel runs, so that a replayed graph sees its new value.
template <class T>
sampling_rt_array single(const T* data) {
  return {data, per_row(data).dtype, 1};
}

/// A list of `width` elements for each row.
template <class T>
sampling_rt_lists lists(const T* data, std::int32_t width,
                        std::int64_t row_stride = SAMPLING_RT_DENSE) {
  return {data, per_row(data).dtype, width, row_stride};
}

/// A cheap handle, valid as long as the Runtime that gave it.
class Kernel {
 public:
  explicit Kernel(const sampling_rt_kernel* handle) : handle_(handle) {}

  void sample(const SampleArgs& args, sampling_rt_stream stream = nullptr) const {
    detail::check(sampling_rt_sample(handle_, &args, stream));
  }

  void sample_host(const SampleArgs& args) const {
    detail::check(sampling_rt_sample_host(handle_, &args));
  }

  void filter(const SampleArgs& sampling, const FilterArgs& args,
              sampling_rt_stream stream = nullptr) const {
    detail::check(sampling_rt_filter(handle_, &sampling, &args, stream));
  }

  void filter_host(const SampleArgs& sampling, const FilterArgs& args) const {
    detail::check(sampling_rt_filter_host(handle_, &sampling, &args));
  }

  void score(const SampleArgs& sampling, const ScoreArgs& args,
             sampling_rt_stream stream = nullptr) const {
    detail::check(sampling_rt_score(handle_, &sampling, &args, stream));
  }

  void score_host(const SampleArgs& sampling, const ScoreArgs& args) const {
    detail::check(sampling_rt_score_host(handle_, &sampling, &args));
  }

  /// `scoring` is for a kernel that scores, here and in the next four.
  [[nodiscard]] ShardPlan plan_shards(const SampleArgs& sampling, const ShardArgs& shards,
                                      const ScoreArgs* scoring = nullptr) const {
    ShardPlan plan;
    detail::check(sampling_rt_plan_shards(handle_, &sampling, scoring, &shards, &plan));
    return plan;
  }

  void begin_shards(const SampleArgs& sampling, const ShardArgs& shards,
                    sampling_rt_stream stream = nullptr, const ScoreArgs* scoring = nullptr) const {
    detail::check(sampling_rt_begin_shards(handle_, &sampling, scoring, &shards, stream));
  }

  void begin_shards_host(const SampleArgs& sampling, const ShardArgs& shards,
                         const ScoreArgs* scoring = nullptr) const {
    detail::check(sampling_rt_begin_shards_host(handle_, &sampling, scoring, &shards));
  }

  void finish_shards(const SampleArgs& sampling, const ShardArgs& shards,
                     sampling_rt_stream stream = nullptr,
                     const ScoreArgs* scoring = nullptr) const {
    detail::check(sampling_rt_finish_shards(handle_, &sampling, scoring, &shards, stream));
  }

  void finish_shards_host(const SampleArgs& sampling, const ShardArgs& shards,
                          const ScoreArgs* scoring = nullptr) const {
    detail::check(sampling_rt_finish_shards_host(handle_, &sampling, scoring, &shards));
  }

  void verify(const SampleArgs& target, const VerifyArgs& args,
              sampling_rt_stream stream = nullptr) const {
    detail::check(sampling_rt_verify(handle_, &target, &args, stream));
  }

  void verify_host(const SampleArgs& target, const VerifyArgs& args) const {
    detail::check(sampling_rt_verify_host(handle_, &target, &args));
  }

  void topk(const TopKArgs& args, sampling_rt_stream stream = nullptr) const {
    detail::check(sampling_rt_topk(handle_, &args, stream));
  }

  void topk_host(const TopKArgs& args) const {
    detail::check(sampling_rt_topk_host(handle_, &args));
  }

  [[nodiscard]] AuditReport audit(const SampleArgs& args) const {
    AuditReport report;
    detail::check(sampling_rt_audit(handle_, &args, &report));
    return report;
  }

  [[nodiscard]] const sampling_rt_kernel* get() const noexcept { return handle_; }

 private:
  const sampling_rt_kernel* handle_;
};

struct PrewarmReport {
  bool complete;  ///< No module failed or is missing.
  std::string json;
};

class Runtime {
 public:
  explicit Runtime(const Options& options = {}) {
    sampling_rt_runtime* handle = nullptr;
    detail::check(sampling_rt_create(&options, &handle));
    handle_.reset(handle);
  }

  [[nodiscard]] Kernel kernel(const Spec& spec, std::int32_t device = SAMPLING_RT_DEVICE_CURRENT,
                              ModuleInfo* info = nullptr) const {
    const sampling_rt_kernel* kernel = nullptr;
    detail::check(sampling_rt_get_kernel(get(), &spec, device, &kernel, info));
    return Kernel(kernel);
  }

  ModuleInfo prewarm(const Spec& spec, const std::string& arch) {
    ModuleInfo info;
    detail::check(sampling_rt_prewarm(get(), &spec, arch.c_str(), &info));
    return info;
  }

  [[nodiscard]] PrewarmReport prewarm(const ManifestArgs& args) {
    char* report = nullptr;
    const sampling_rt_result result = sampling_rt_prewarm_manifest(get(), &args, &report);
    if (report == nullptr) throw Error(result, sampling_rt_last_error());
    return {result == SAMPLING_RT_OK, detail::take(report)};
  }

  [[nodiscard]] Stats stats() const {
    Stats stats{};
    detail::check(sampling_rt_get_stats(get(), &stats, sizeof stats));
    return stats;
  }

  std::uint64_t take_row_status() {
    std::uint64_t row_status = 0;
    detail::check(sampling_rt_take_row_status(get(), &row_status));
    return row_status;
  }

  [[nodiscard]] std::string describe_system() const {
    return detail::text_from(sampling_rt_describe_system, get());
  }

  [[nodiscard]] sampling_rt_runtime* get() const noexcept { return handle_.get(); }

 private:
  std::unique_ptr<sampling_rt_runtime, void (*)(sampling_rt_runtime*)> handle_{nullptr,
                                                                               sampling_rt_destroy};
};

[[nodiscard]] inline std::string describe_cache(const Options& options = {}) {
  return detail::text_from(sampling_rt_describe_cache, &options);
}

inline std::string prune_cache(const PruneArgs& args = {}, const Options& options = {}) {
  return detail::text_from(sampling_rt_prune_cache, &options, &args);
}

[[nodiscard]] inline AuditReport audit_tokens(const Spec& spec, const SampleArgs& args) {
  AuditReport report;
  detail::check(sampling_rt_audit_tokens(&spec, &args, &report));
  return report;
}

[[nodiscard]] inline AuditReport audit_verified(const Spec& spec, const SampleArgs& target,
                                                const VerifyArgs& args) {
  AuditReport report;
  detail::check(sampling_rt_audit_verified(&spec, &target, &args, &report));
  return report;
}

}  // namespace sampling_rt
