#include "api/structs.hpp"

#include <limits>

#include "common/parallel.hpp"
#include "common/text.hpp"

namespace srt::api {
namespace {

template <class Enum>
constexpr bool same(Enum inside, int outside) {
  return static_cast<int>(inside) == outside;
}

static_assert(same(kStatusNan, SAMPLING_RT_ROW_NAN) && same(kStatusEmpty, SAMPLING_RT_ROW_EMPTY) &&
              same(kStatusBadParameter, SAMPLING_RT_ROW_BAD_PARAMETER));
static_assert(same(Fault::invalid_argument, SAMPLING_RT_INVALID_ARGUMENT) &&
              same(Fault::io_failed, SAMPLING_RT_IO_FAILED) &&
              same(Fault::not_cached, SAMPLING_RT_NOT_CACHED));
static_assert(same(jit::Origin::built, SAMPLING_RT_ORIGIN_BUILT) &&
              same(jit::Origin::disk, SAMPLING_RT_ORIGIN_DISK));
static_assert(same(audit::Check::failed, SAMPLING_RT_CHECK_FAILED));

std::optional<std::string> optional_text(const char* text) {
  return text == nullptr ? std::nullopt : std::optional<std::string>(text);
}

bool flag(std::string_view field, std::int32_t value) {
  if (value != 0 && value != 1) reject(field, value, "0 or 1");
  return value == 1;
}

Dtype logits_dtype(sampling_rt_dtype dtype) {
  if (dtype == SAMPLING_RT_F32) return Dtype::f32;
  if (dtype == SAMPLING_RT_F16) return Dtype::f16;
  if (dtype == SAMPLING_RT_BF16) return Dtype::bf16;
  reject("dtype", dtype, "SAMPLING_RT_F32, SAMPLING_RT_F16 or SAMPLING_RT_BF16");
}

template <class Parameter, class Scalar>
Parameter parameter_of(std::string_view field, Scalar scalar, const sampling_rt_array& array) {
  constexpr bool kReal = std::is_floating_point_v<Scalar>;
  const auto value = static_cast<decltype(Parameter::scalar)>(scalar);
  if (array.data == nullptr) return {nullptr, value, false, false};
  const bool wide = array.dtype == (kReal ? SAMPLING_RT_F64 : SAMPLING_RT_I64);
  if (!wide && array.dtype != (kReal ? SAMPLING_RT_F32 : SAMPLING_RT_I32)) {
    reject(fmt::format("{}.dtype", field), array.dtype,
           kReal ? "SAMPLING_RT_F32 or SAMPLING_RT_F64" : "SAMPLING_RT_I32 or SAMPLING_RT_I64");
  }
  if (array.single != 0 && array.single != 1)
    reject(fmt::format("{}.single", field), array.single, "0 or 1");
  return {array.data, value, wide, array.single == 0};
}

u64 stride_of(const Spec& spec, const sampling_rt_sample_args& args) {
  const std::int64_t stride = args.row_stride;
  if (stride == SAMPLING_RT_DENSE) return spec.vocab;
  if (stride != 0 && stride < spec.vocab) {
    reject("row_stride", stride,
           fmt::format("at least the vocab ({}), or 0 to repeat a row", spec.vocab));
  }
  constexpr std::int64_t kMostElements = std::numeric_limits<std::int64_t>::max() / 8;
  if (args.batch > 1 && stride > kMostElements / args.batch) {
    reject("row_stride", stride, "small enough for the rows to fit in memory");
  }
  return static_cast<u64>(stride);
}

}  // namespace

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
  if (spec.op != SAMPLING_RT_OP_SAMPLE) reject("op", spec.op, "SAMPLING_RT_OP_SAMPLE");
  if (spec.ties != SAMPLING_RT_TIES_FIRST && spec.ties != SAMPLING_RT_TIES_ALL) {
    reject("ties", spec.ties, "SAMPLING_RT_TIES_FIRST or SAMPLING_RT_TIES_ALL");
  }
  return make_spec(logits_dtype(spec.dtype), spec.vocab, spec.k,
                   flag("deterministic", spec.deterministic), spec.ties == SAMPLING_RT_TIES_ALL,
                   spec.chain == nullptr ? "hf" : spec.chain);
}

ops::SampleCall call_of(const Spec& spec, const sampling_rt_sample_args* given) {
  const sampling_rt_sample_args args = read(given);
  if (args.batch < 0 || args.batch > ops::kMostOutputs)
    reject("batch", args.batch, "from 0 to 2^27 - 1");
  if (args.draws < 1 || args.draws > ops::kMostOutputs ||
      args.batch * args.draws > ops::kMostOutputs) {
    reject("draws", args.draws, "at least 1, with batch * draws at most 2^27 - 1");
  }
  if (args.token_dtype != SAMPLING_RT_I32 && args.token_dtype != SAMPLING_RT_I64) {
    reject("token_dtype", args.token_dtype, "SAMPLING_RT_I32 or SAMPLING_RT_I64");
  }
  return {{.logits = args.logits,
           .row_stride = stride_of(spec, args),
           .tokens = args.tokens,
           .status = args.status,
           .marks = nullptr,
           .batch = static_cast<u32>(args.batch),
           .draws = static_cast<u32>(args.draws),
           .wide_tokens = args.token_dtype == SAMPLING_RT_I64,
           .temperature =
               parameter_of<RealParameter>("temperatures", args.temperature, args.temperatures),
           .top_k = parameter_of<IntegerParameter>("top_ks", args.top_k, args.top_ks),
           .top_p = parameter_of<RealParameter>("top_ps", args.top_p, args.top_ps),
           .min_p = parameter_of<RealParameter>("min_ps", args.min_p, args.min_ps),
           .seed = parameter_of<IntegerParameter>("seeds", args.seed, args.seeds),
           .position = parameter_of<IntegerParameter>("positions", args.position, args.positions)},
          args.blocks_per_row};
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
          .per_row_parameters = static_cast<sampling_rt_check>(report.per_row_parameters)};
}

}  // namespace srt::api
