// Between the public structs, which any release may have laid out, and the types inside.
#pragma once

#include <sampling_rt/sampling_rt.h>

#include <algorithm>
#include <cstring>

#include "audit/audit.hpp"
#include "common/error.hpp"
#include "jit/prewarm.hpp"
#include "ops/inputs.hpp"
#include "spec/fields.hpp"

namespace srt::api {

/// For each struct: its name, its defaults, and its size in the first release that had it.
/// A later field goes at the end and must make the struct larger.
template <class Struct>
struct Layout;

template <>
struct Layout<sampling_rt_options> {
  static constexpr std::string_view kName = "sampling_rt_options";
  static constexpr std::size_t kFirstSize = 80;
  static sampling_rt_options defaults() { return {}; }
};

template <>
struct Layout<sampling_rt_spec> {
  static constexpr std::string_view kName = "sampling_rt_spec";
  static constexpr std::size_t kFirstSize = 88;
  static sampling_rt_spec defaults() { return default_spec(); }
};

template <>
struct Layout<sampling_rt_sample_args> {
  static constexpr std::string_view kName = "sampling_rt_sample_args";
  static constexpr std::size_t kFirstSize = 480;
  static sampling_rt_sample_args defaults() {
    sampling_rt_sample_args args{};
    args.row_stride = args.token_row_stride = SAMPLING_RT_DENSE;
    args.draws = 1;
    args.token_dtype = SAMPLING_RT_I32;
    ops::set_defaults(ops::kSampleArgsInputs, args);
    return args;
  }
};

template <>
struct Layout<sampling_rt_filter_args> {
  static constexpr std::string_view kName = "sampling_rt_filter_args";
  static constexpr std::size_t kFirstSize = 32;
  static sampling_rt_filter_args defaults() {
    return {0, nullptr, SAMPLING_RT_DENSE, SAMPLING_RT_F32};
  }
};

template <>
struct Layout<sampling_rt_score_args> {
  static constexpr std::string_view kName = "sampling_rt_score_args";
  static constexpr std::size_t kFirstSize = 64;
  static sampling_rt_score_args defaults() {
    sampling_rt_score_args args{};
    args.gradient_row_stride = SAMPLING_RT_DENSE;
    return args;
  }
};

template <>
struct Layout<sampling_rt_shard_args> {
  static constexpr std::string_view kName = "sampling_rt_shard_args";
  static constexpr std::size_t kFirstSize = 56;
  static sampling_rt_shard_args defaults() { return {}; }
};

template <>
struct Layout<sampling_rt_shard_plan> {
  static constexpr std::string_view kName = "sampling_rt_shard_plan";
  static constexpr std::size_t kFirstSize = 48;
  static sampling_rt_shard_plan defaults() { return {}; }
};

template <>
struct Layout<sampling_rt_verify_args> {
  static constexpr std::string_view kName = "sampling_rt_verify_args";
  static constexpr std::size_t kFirstSize = 280;
  static sampling_rt_verify_args defaults() {
    sampling_rt_verify_args args{};
    args.request_stride = args.draft_row_stride = args.draft_request_stride = SAMPLING_RT_DENSE;
    ops::set_defaults(ops::kVerifyArgsInputs, args);
    args.threshold_single = args.threshold_acc = 1;
    return args;
  }
};

template <>
struct Layout<sampling_rt_topk_args> {
  static constexpr std::string_view kName = "sampling_rt_topk_args";
  static constexpr std::size_t kFirstSize = 208;
  static sampling_rt_topk_args defaults() {
    sampling_rt_topk_args args{};
    args.row_stride = args.page_table_stride = SAMPLING_RT_DENSE;
    args.index_row_stride = args.value_row_stride = SAMPLING_RT_DENSE;
    args.index_dtype = SAMPLING_RT_I32;
    args.rows_per_request = 1;
    args.page_size = 1;
    return args;
  }
};

template <>
struct Layout<sampling_rt_manifest_args> {
  static constexpr std::string_view kName = "sampling_rt_manifest_args";
  static constexpr std::size_t kFirstSize = 48;
  static sampling_rt_manifest_args defaults() { return {}; }
};

template <>
struct Layout<sampling_rt_prune_args> {
  static constexpr std::string_view kName = "sampling_rt_prune_args";
  static constexpr std::size_t kFirstSize = 24;
  static sampling_rt_prune_args defaults() { return {0, -1, -1}; }
};

template <>
struct Layout<sampling_rt_stats> {
  static constexpr std::string_view kName = "sampling_rt_stats";
  static constexpr std::size_t kFirstSize = 64;
  static sampling_rt_stats defaults() { return {}; }
};

template <>
struct Layout<sampling_rt_module_info> {
  static constexpr std::string_view kName = "sampling_rt_module_info";
  static constexpr std::size_t kFirstSize = 64;
  static sampling_rt_module_info defaults() { return {}; }
};

template <>
struct Layout<sampling_rt_audit_report> {
  static constexpr std::string_view kName = "sampling_rt_audit_report";
  static constexpr std::size_t kFirstSize = 88;
  static sampling_rt_audit_report defaults() { return {}; }
};

/// Never writes past `size`. A size that is wrong is recorded, and refused when the struct is used.
template <class Struct>
void initialize(Struct* target, std::size_t size) {
  if (target == nullptr) return;
  Struct defaults = Layout<Struct>::defaults();
  defaults.size = size;
  std::memcpy(target, &defaults, std::min(size, sizeof defaults));
}

template <class T>
T& required(std::string_view name, T* pointer) {
  if (pointer == nullptr) reject(name, "null", "set");
  return *pointer;
}

/// The caller's struct, with defaults for the fields that its release did not have.
template <class Struct>
Struct read(const Struct* given) {
  constexpr std::string_view kName = Layout<Struct>::kName;
  static_assert(sizeof(Struct) >= Layout<Struct>::kFirstSize);
  const std::size_t size = required(kName, given).size;
  if (size < Layout<Struct>::kFirstSize || size > sizeof(Struct)) {
    fail(
        Fault::invalid_argument,
        "{0}.size is {1}, but this library's {0} has {2} bytes; pass sizeof to {0}_init, and use a "
        "library that is no older than its header",
        kName, size, sizeof(Struct));
  }
  Struct whole = Layout<Struct>::defaults();
  std::memcpy(&whole, given, size);
  return whole;
}

/// Fills as much of the caller's struct as its release has.
template <class Struct>
void write(Struct* target, Struct whole) {
  whole.size = read(target).size;
  std::memcpy(target, &whole, whole.size);
}

jit::Settings settings_of(const sampling_rt_options* given);
jit::PrewarmOptions options_of(const sampling_rt_manifest_args& args);

sampling_rt_module_info public_form(const jit::Served& served);
sampling_rt_audit_report public_form(const audit::Report& report);

}  // namespace srt::api
