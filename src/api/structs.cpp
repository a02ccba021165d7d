#include "api/structs.hpp"

#include "common/parallel.hpp"
#include "common/text.hpp"

namespace srt::api {
namespace {

template <class Enum>
constexpr bool same(Enum inside, int outside) {
  return static_cast<int>(inside) == outside;
}

static_assert(same(kStatusNan, SAMPLING_RT_ROW_NAN) && same(kStatusEmpty, SAMPLING_RT_ROW_EMPTY) &&
              same(kStatusBadParameter, SAMPLING_RT_ROW_BAD_PARAMETER) &&
              same(kStatusBadId, SAMPLING_RT_ROW_BAD_ID));
static_assert(same(Op::topk, SAMPLING_RT_OP_TOPK) && same(Op::verify, SAMPLING_RT_OP_VERIFY) &&
              same(Values::probs, SAMPLING_RT_PROBS) &&
              same(Logprobs::raw, SAMPLING_RT_LOGPROBS_RAW) &&
              same(Rule::match, SAMPLING_RT_RULE_MATCH));
static_assert(same(Fault::invalid_argument, SAMPLING_RT_INVALID_ARGUMENT) &&
              same(Fault::io_failed, SAMPLING_RT_IO_FAILED) &&
              same(Fault::not_cached, SAMPLING_RT_NOT_CACHED));
static_assert(same(jit::Origin::built, SAMPLING_RT_ORIGIN_BUILT) &&
              same(jit::Origin::disk, SAMPLING_RT_ORIGIN_DISK));
static_assert(same(Sort::ascending, SAMPLING_RT_SORT_ASCENDING) &&
              same(Sort::value, SAMPLING_RT_SORT_VALUE));
static_assert(same(audit::Check::failed, SAMPLING_RT_CHECK_FAILED));

std::optional<std::string> optional_text(const char* text) {
  return text == nullptr ? std::nullopt : std::optional<std::string>(text);
}

template <class Enum>
Enum one_of(std::string_view field, std::int32_t value, Enum first, Enum last,
            std::string_view prefix) {
  if (value < static_cast<int>(first) || value > static_cast<int>(last))
    reject(field, value, fmt::format("a SAMPLING_RT_{} value", prefix));
  return static_cast<Enum>(value);
}

Features features_of(const sampling_rt_spec& spec) {
  const auto values = [](std::string_view field, sampling_rt_values value) {
    return one_of(field, value, Values::logits, Values::probs, "LOGITS or SAMPLING_RT_PROBS");
  };
  return {.input = values("input", spec.input),
          .bitmask = flag("bitmask", spec.bitmask),
          .logit_bias = flag("logit_bias", spec.logit_bias),
          .penalties = flag("penalties", spec.penalties),
          .logprobs =
              one_of("logprobs", spec.logprobs, Logprobs::none, Logprobs::processed, "LOGPROBS_*"),
          .output = values("output", spec.output),
          .rule = one_of("rule", spec.rule, Rule::rejection, Rule::match, "RULE_*"),
          .draft = values("draft", spec.draft),
          .draft_dtype = spec.draft_dtype == 0
                             ? std::nullopt
                             : std::optional(logits_dtype("draft_dtype", spec.draft_dtype))};
}

}  // namespace

bool flag(std::string_view field, std::int64_t value) {
  if (value != 0 && value != 1) reject(field, value, "0 or 1");
  return value == 1;
}

Dtype logits_dtype(std::string_view field, sampling_rt_dtype dtype) {
  if (dtype == SAMPLING_RT_F32) return Dtype::f32;
  if (dtype == SAMPLING_RT_F16) return Dtype::f16;
  if (dtype == SAMPLING_RT_BF16) return Dtype::bf16;
  reject(field, dtype, "SAMPLING_RT_F32, SAMPLING_RT_F16 or SAMPLING_RT_BF16");
}

jit::Settings settings_of(const sampling_rt_options* given) {
  const sampling_rt_options options = given == nullptr ? sampling_rt_options{} : read(given);
  return jit::with_environment({.cache_dir = optional_text(options.cache_dir),
                                .readonly_dirs = optional_text(options.readonly_dirs),
                                .cache_size = optional_text(options.cache_size),
                                .lock_timeout = optional_text(options.lock_timeout),
                                .no_compile = optional_text(options.no_compile),
                                .allow_world_writable = optional_text(options.allow_world_writable),
                                .log_file = optional_text(options.log_file),
                                .log_level = optional_text(options.log_level),
                                .nvrtc = optional_text(options.nvrtc)});
}

jit::PrewarmOptions options_of(const sampling_rt_manifest_args& args) {
  if (args.jobs < 0 || args.jobs > 1024) reject("jobs", args.jobs, "from 0 to 1024");
  jit::PrewarmOptions options{
      {},
      args.jobs == 0 ? hardware_threads() : static_cast<std::size_t>(args.jobs),
      flag("check", args.check),
      {}};
  if (args.archs != nullptr) {
    for (const std::string& arch : split(args.archs, ','))
      options.archs.push_back(parse_arch(arch));
  }
  if (args.progress != nullptr) {
    options.progress = [args](const Json& module, std::size_t done, std::size_t total) {
      args.progress(args.user, one_line(module).c_str(), static_cast<std::int64_t>(done),
                    static_cast<std::int64_t>(total));
    };
  }
  return options;
}

Spec spec_of(const sampling_rt_spec* given) {
  const sampling_rt_spec spec = read(given);
  const bool deterministic = flag("deterministic", spec.deterministic);
  const Op op = one_of("op", spec.op, Op::sample, Op::verify, "OP_*");
  const Dtype dtype = logits_dtype("dtype", spec.dtype);
  if (op == Op::topk) {
    refuse_foreign(op, features_of(spec));
    refuse_foreign(Op::topk, "chain", spec.chain != nullptr);
    if (spec.ties != SAMPLING_RT_TIES_FIRST && spec.ties != SAMPLING_RT_TIES_LAST)
      reject("ties", spec.ties, "SAMPLING_RT_TIES_FIRST or SAMPLING_RT_TIES_LAST for topk");
    return topk_spec(dtype, spec.vocab, spec.k, deterministic,
                     one_of("sort", spec.sort, Sort::none, Sort::value, "SORT_*"),
                     spec.ties == SAMPLING_RT_TIES_LAST);
  }
  refuse_foreign(op, "sort", spec.sort != SAMPLING_RT_SORT_NONE);
  if (spec.ties != SAMPLING_RT_TIES_FIRST && spec.ties != SAMPLING_RT_TIES_ALL) {
    reject("ties", spec.ties, "SAMPLING_RT_TIES_FIRST or SAMPLING_RT_TIES_ALL");
  }
  return with_features(
      sample_spec(dtype, spec.vocab, spec.k, deterministic, spec.ties == SAMPLING_RT_TIES_ALL,
                  spec.chain == nullptr ? "hf" : spec.chain),
      op, features_of(spec));
}

sampling_rt_module_info public_form(const jit::Served& served, int arch) {
  sampling_rt_module_info info{};
  info.origin = static_cast<sampling_rt_origin>(served.origin);
  info.arch = arch;
  info.seconds = served.seconds;
  served.module->key.hex().copy(info.key, sizeof info.key - 1);
  return info;
}

sampling_rt_audit_report public_form(const audit::Report& report) {
  return {.size = 0,
          .passed = report.passed() ? 1 : 0,
          .conclusive = report.conclusive ? 1 : 0,
          .draws = report.draws,
          .out_of_range = report.out_of_range,
          .violations = report.violations,
          .allowed_mean = report.allowed_mean,
          .divergences = report.divergences,
          .expected_divergences = report.expected_divergences,
          .p_value = report.p_value,
          .replay = static_cast<sampling_rt_check>(report.replay),
          .per_row_parameters = static_cast<sampling_rt_check>(report.per_row_parameters),
          .logprobs = static_cast<sampling_rt_check>(report.logprobs)};
}

}  // namespace srt::api
