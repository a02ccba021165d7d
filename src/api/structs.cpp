#include "api/structs.hpp"

#include "common/parallel.hpp"
#include "common/text.hpp"
#include "core/order.hpp"
#include "core/score_params.hpp"

namespace srt::api {
namespace {

template <class Enum>
constexpr bool same(Enum inside, int outside) {
  return static_cast<int>(inside) == outside;
}

static_assert(same(kStatusNan, SAMPLING_RT_ROW_NAN) && same(kStatusEmpty, SAMPLING_RT_ROW_EMPTY) &&
              same(kStatusBadParameter, SAMPLING_RT_ROW_BAD_PARAMETER) &&
              same(kStatusBadId, SAMPLING_RT_ROW_BAD_ID));
static_assert(same(Fault::invalid_argument, SAMPLING_RT_INVALID_ARGUMENT) &&
              same(Fault::io_failed, SAMPLING_RT_IO_FAILED) &&
              same(Fault::not_cached, SAMPLING_RT_NOT_CACHED));
static_assert(same(jit::Origin::built, SAMPLING_RT_ORIGIN_BUILT) &&
              same(jit::Origin::disk, SAMPLING_RT_ORIGIN_DISK));
static_assert(same(kMaxVocab, SAMPLING_RT_MAX_VOCAB) &&
              same(kMaxSelected, SAMPLING_RT_MAX_SELECTED) &&
              same(kMostTopLogprobs, SAMPLING_RT_MAX_TOP_COUNT) &&
              same(kMostScored, SAMPLING_RT_MAX_SCORED) &&
              same(kMostChainDrafts, SAMPLING_RT_MAX_CHAIN_DRAFTS) &&
              same(kMostNodes, SAMPLING_RT_MAX_TREE_NODES));
static_assert(same(audit::Check::failed, SAMPLING_RT_CHECK_FAILED));

std::optional<std::string> optional_text(const char* text) {
  return text == nullptr ? std::nullopt : std::optional<std::string>(text);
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
                                .nvrtc = optional_text(options.nvrtc),
                                .cpu_threads = optional_text(options.cpu_threads),
                                .cpu_isa = optional_text(options.cpu_isa)});
}

jit::PrewarmOptions options_of(const sampling_rt_manifest_args& args) {
  if (args.jobs < 0 || args.jobs > 1024) reject("jobs", args.jobs, "from 0 to 1024");
  jit::PrewarmOptions options{
      {},
      args.jobs == 0 ? hardware_threads() : static_cast<std::size_t>(args.jobs),
      flag("check", args.check)};
  if (args.archs != nullptr) {
    for (const std::string& arch : split_archs(args.archs))
      options.archs.push_back(parse_arch(arch));
  }
  if (args.progress != nullptr) {
    options.progress = [args](const Json& module, std::size_t done, std::size_t total) {
      args.progress(args.user, one_line(module).c_str(), static_cast<std::int64_t>(done),
                    static_cast<std::int64_t>(total));
    };
  }
  if (args.should_stop != nullptr)
    options.should_stop = [args] { return args.should_stop(args.user) != 0; };
  return options;
}

sampling_rt_module_info public_form(const jit::Served& served) {
  sampling_rt_module_info info{};
  info.origin = static_cast<sampling_rt_origin>(served.origin);
  info.arch = served.module->arch;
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
