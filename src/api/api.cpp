// The exported functions. No exception leaves this file.
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "api/cache.hpp"
#include "api/runtime.hpp"
#include "api/structs.hpp"
#include "api/system.hpp"
#include "common/text.hpp"
#include "ops/filter.hpp"
#include "ops/shards.hpp"
#include "ops/topk.hpp"

using namespace srt;
using namespace srt::api;

namespace {

std::string& last_error() {
  thread_local std::string message;
  return message;
}

sampling_rt_result failure(sampling_rt_result result, const char* message) noexcept {
  try {
    last_error() = message;
  } catch (const std::bad_alloc&) {
    last_error().clear();
  }
  return result;
}

template <class Body>
sampling_rt_result guarded(Body body) noexcept {
  try {
    body();
    return SAMPLING_RT_OK;
  } catch (const Error& error) {
    return failure(static_cast<sampling_rt_result>(error.fault()), error.what());
  } catch (const std::bad_alloc&) {
    return failure(SAMPLING_RT_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return failure(SAMPLING_RT_INTERNAL_ERROR, error.what());
  }
}

char* copy_of(const nlohmann::ordered_json& json) {
  char* text = ::strdup(one_line(json).c_str());
  if (text == nullptr) throw std::bad_alloc();
  return text;
}

driver::Context context_of(std::int32_t device) {
  if (device == SAMPLING_RT_DEVICE_CURRENT) return driver::Context::current();
  if (device < 0) {
    reject("device", device,
           "a GPU's ordinal, SAMPLING_RT_DEVICE_CURRENT or SAMPLING_RT_DEVICE_CPU");
  }
  return driver::Context::primary(device);
}

template <class Operation, class... Args>
Operation call_of(const Spec& spec, const Args*... args) {
  return ops::make_call<Operation>(spec, read(args)...);
}

template <class Operation, class... Args>
sampling_rt_result run(const sampling_rt_kernel* kernel, CUstream stream, const Args*... args) {
  return guarded([&] {
    const ops::Kernel& ready = required("kernel", kernel);
    ops::run(ready, call_of<Operation>(ready.spec, args...), stream);
  });
}

template <class Operation, class... Args>
sampling_rt_result run_host(const sampling_rt_kernel* kernel, const Args*... args) {
  return guarded([&] {
    const ops::Kernel& ready = required("kernel", kernel);
    ops::run_host(ready, call_of<Operation>(ready.spec, args...));
  });
}

/// Calls use(kernel, call) with one side of a call on shards.
template <class Use>
sampling_rt_result with_shards(const sampling_rt_kernel* kernel,
                               const sampling_rt_sample_args* sampling,
                               const sampling_rt_score_args* scoring,
                               const sampling_rt_shard_args* shards, ops::Side side, Use use) {
  return guarded([&] {
    const ops::Kernel& ready = required("kernel", kernel);
    if (scoring == nullptr) {
      use(ready, ops::make_call<ops::ShardedCall<ops::Sample>>(ready.spec, side, read(shards),
                                                               read(sampling)));
    } else {
      use(ready, ops::make_call<ops::ShardedCall<ops::Score>>(ready.spec, side, read(shards),
                                                              read(sampling), read(scoring)));
    }
  });
}

auto run_on(CUstream stream) {
  return [stream](const ops::Kernel& kernel, const auto& call) { ops::run(kernel, call, stream); };
}

constexpr auto kRunOnHost = [](const ops::Kernel& kernel, const auto& call) {
  ops::run_host(kernel, call);
};

}  // namespace

extern "C" {

const char* sampling_rt_last_error(void) { return last_error().c_str(); }

const char* sampling_rt_version(void) { return SAMPLING_RT_VERSION; }

void sampling_rt_free_text(char* text) { std::free(text); }

void sampling_rt_options_init(sampling_rt_options* options, size_t size) {
  initialize(options, size);
}

void sampling_rt_spec_init(sampling_rt_spec* spec, size_t size) { initialize(spec, size); }

void sampling_rt_module_info_init(sampling_rt_module_info* info, size_t size) {
  initialize(info, size);
}

void sampling_rt_sample_args_init(sampling_rt_sample_args* args, size_t size) {
  initialize(args, size);
}

void sampling_rt_filter_args_init(sampling_rt_filter_args* args, size_t size) {
  initialize(args, size);
}

void sampling_rt_shard_args_init(sampling_rt_shard_args* args, size_t size) {
  initialize(args, size);
}

void sampling_rt_shard_plan_init(sampling_rt_shard_plan* plan, size_t size) {
  initialize(plan, size);
}

void sampling_rt_score_args_init(sampling_rt_score_args* args, size_t size) {
  initialize(args, size);
}

void sampling_rt_verify_args_init(sampling_rt_verify_args* args, size_t size) {
  initialize(args, size);
}

void sampling_rt_topk_args_init(sampling_rt_topk_args* args, size_t size) {
  initialize(args, size);
}

void sampling_rt_audit_report_init(sampling_rt_audit_report* report, size_t size) {
  initialize(report, size);
}

sampling_rt_result sampling_rt_create(const sampling_rt_options* options,
                                      sampling_rt_runtime** runtime) {
  return guarded([&] {
    required("runtime", runtime) = nullptr;
    *runtime = new sampling_rt_runtime(settings_of(options));
  });
}

void sampling_rt_destroy(sampling_rt_runtime* runtime) { delete runtime; }

sampling_rt_result sampling_rt_get_stats(const sampling_rt_runtime* runtime,
                                         sampling_rt_stats* stats, size_t size) {
  return guarded([&] {
    const jit::Counters counters = required("runtime", runtime).counters();
    if (size < sizeof stats->size) reject("size", size, "sizeof(sampling_rt_stats)");
    initialize(stats, size);
    write(stats, {.size = 0,
                  .built = counters.built,
                  .reused_from_memory = counters.reused_from_memory,
                  .reused_from_disk = counters.reused_from_disk,
                  .failed = counters.failed,
                  .damaged = counters.damaged,
                  .compile_seconds = counters.compile_seconds,
                  .row_status = runtime->row_status()});
  });
}

sampling_rt_result sampling_rt_take_row_status(sampling_rt_runtime* runtime, uint64_t* row_status) {
  return guarded([&] {
    std::uint64_t& taken = required("row_status", row_status);
    taken = required("runtime", runtime).take_row_status();
  });
}

sampling_rt_result sampling_rt_describe_system(sampling_rt_runtime* runtime, char** json) {
  return guarded([&] {
    required("json", json) = nullptr;
    sampling_rt_runtime& owner = required("runtime", runtime);
    *json = copy_of(describe_system(owner.modules(), owner.cpu_settings()));
  });
}

sampling_rt_result sampling_rt_spec_to_json(const sampling_rt_spec* spec, char** json) {
  return guarded([&] {
    required("json", json) = nullptr;
    *json = copy_of(to_json(spec_of(read(spec))));
  });
}

sampling_rt_result sampling_rt_prewarm(sampling_rt_runtime* runtime, const sampling_rt_spec* spec,
                                       const char* arch, sampling_rt_module_info* info) {
  return guarded([&] {
    if (info != nullptr) write(info, {});
    const int number = parse_arch(&required("arch", arch));
    jit::Modules& modules = required("runtime", runtime).modules();
    const Spec checked = spec_of(read(spec));
    const jit::Served served = modules.get(checked, {number});
    jit::require_stored(modules, checked, number);
    if (info != nullptr) write(info, public_form(served));
  });
}

void sampling_rt_manifest_args_init(sampling_rt_manifest_args* args, size_t size) {
  initialize(args, size);
}

sampling_rt_result sampling_rt_prewarm_manifest(sampling_rt_runtime* runtime,
                                                const sampling_rt_manifest_args* args,
                                                char** report) {
  return guarded([&] {
    required("report", report) = nullptr;
    const sampling_rt_manifest_args given = read(args);
    const Json done =
        jit::prewarm(required("runtime", runtime).modules(),
                     read_manifest(&required("manifest", given.manifest)), options_of(given));
    *report = copy_of(done);
    const int failed = done["failed"];
    const int missing = done["missing"];
    if (failed + missing == 0) return;
    fail(failed > 0 ? Fault::compile_failed : Fault::not_cached,
         "{} modules failed and {} are missing; the report names them", failed, missing);
  });
}

sampling_rt_result sampling_rt_describe_cache(const sampling_rt_options* options, char** json) {
  return guarded([&] {
    required("json", json) = nullptr;
    *json = copy_of(describe_cache(settings_of(options)));
  });
}

void sampling_rt_prune_args_init(sampling_rt_prune_args* args, size_t size) {
  initialize(args, size);
}

sampling_rt_result sampling_rt_prune_cache(const sampling_rt_options* options,
                                           const sampling_rt_prune_args* args, char** report) {
  return guarded([&] {
    required("report", report) = nullptr;
    *report = copy_of(prune_cache(settings_of(options), read(args)));
  });
}

sampling_rt_result sampling_rt_get_kernel(sampling_rt_runtime* runtime,
                                          const sampling_rt_spec* spec, int32_t device,
                                          const sampling_rt_kernel** kernel,
                                          sampling_rt_module_info* info) {
  return guarded([&] {
    required("kernel", kernel) = nullptr;
    if (info != nullptr) write(info, {});
    sampling_rt_runtime& owner = required("runtime", runtime);
    const Spec checked = spec_of(read(spec));
    if (device == SAMPLING_RT_DEVICE_CPU) {
      *kernel = &owner.cpu_kernel(checked);
      return;
    }
    const auto [loaded, served] = owner.gpu_kernel(checked, context_of(device));
    *kernel = loaded;
    if (info != nullptr) write(info, public_form(served));
  });
}

sampling_rt_result sampling_rt_sample(const sampling_rt_kernel* kernel,
                                      const sampling_rt_sample_args* args,
                                      sampling_rt_stream stream) {
  return run<ops::Sample>(kernel, stream, args);
}

sampling_rt_result sampling_rt_sample_host(const sampling_rt_kernel* kernel,
                                           const sampling_rt_sample_args* args) {
  return run_host<ops::Sample>(kernel, args);
}

uint64_t sampling_rt_row_seed(uint64_t seed, uint64_t row) { return mix_seed(seed, row); }

sampling_rt_result sampling_rt_filter(const sampling_rt_kernel* kernel,
                                      const sampling_rt_sample_args* sampling,
                                      const sampling_rt_filter_args* args,
                                      sampling_rt_stream stream) {
  return run<ops::Filter>(kernel, stream, sampling, args);
}

sampling_rt_result sampling_rt_filter_host(const sampling_rt_kernel* kernel,
                                           const sampling_rt_sample_args* sampling,
                                           const sampling_rt_filter_args* args) {
  return run_host<ops::Filter>(kernel, sampling, args);
}

sampling_rt_result sampling_rt_score(const sampling_rt_kernel* kernel,
                                     const sampling_rt_sample_args* sampling,
                                     const sampling_rt_score_args* args,
                                     sampling_rt_stream stream) {
  return run<ops::Score>(kernel, stream, sampling, args);
}

sampling_rt_result sampling_rt_score_host(const sampling_rt_kernel* kernel,
                                          const sampling_rt_sample_args* sampling,
                                          const sampling_rt_score_args* args) {
  return run_host<ops::Score>(kernel, sampling, args);
}

sampling_rt_result sampling_rt_plan_shards(const sampling_rt_kernel* kernel,
                                           const sampling_rt_sample_args* sampling,
                                           const sampling_rt_score_args* scoring,
                                           const sampling_rt_shard_args* shards,
                                           sampling_rt_shard_plan* plan) {
  return with_shards(kernel, sampling, scoring, shards, ops::Side::after,
                     [&](const ops::Kernel&, const auto& call) { write(plan, call.plan()); });
}

sampling_rt_result sampling_rt_begin_shards(const sampling_rt_kernel* kernel,
                                            const sampling_rt_sample_args* sampling,
                                            const sampling_rt_score_args* scoring,
                                            const sampling_rt_shard_args* shards,
                                            sampling_rt_stream stream) {
  return with_shards(kernel, sampling, scoring, shards, ops::Side::before, run_on(stream));
}

sampling_rt_result sampling_rt_begin_shards_host(const sampling_rt_kernel* kernel,
                                                 const sampling_rt_sample_args* sampling,
                                                 const sampling_rt_score_args* scoring,
                                                 const sampling_rt_shard_args* shards) {
  return with_shards(kernel, sampling, scoring, shards, ops::Side::before, kRunOnHost);
}

sampling_rt_result sampling_rt_finish_shards(const sampling_rt_kernel* kernel,
                                             const sampling_rt_sample_args* sampling,
                                             const sampling_rt_score_args* scoring,
                                             const sampling_rt_shard_args* shards,
                                             sampling_rt_stream stream) {
  return with_shards(kernel, sampling, scoring, shards, ops::Side::after, run_on(stream));
}

sampling_rt_result sampling_rt_finish_shards_host(const sampling_rt_kernel* kernel,
                                                  const sampling_rt_sample_args* sampling,
                                                  const sampling_rt_score_args* scoring,
                                                  const sampling_rt_shard_args* shards) {
  return with_shards(kernel, sampling, scoring, shards, ops::Side::after, kRunOnHost);
}

sampling_rt_result sampling_rt_verify(const sampling_rt_kernel* kernel,
                                      const sampling_rt_sample_args* target,
                                      const sampling_rt_verify_args* args,
                                      sampling_rt_stream stream) {
  return run<ops::Verify>(kernel, stream, target, args);
}

sampling_rt_result sampling_rt_verify_host(const sampling_rt_kernel* kernel,
                                           const sampling_rt_sample_args* target,
                                           const sampling_rt_verify_args* args) {
  return run_host<ops::Verify>(kernel, target, args);
}

sampling_rt_result sampling_rt_topk(const sampling_rt_kernel* kernel,
                                    const sampling_rt_topk_args* args, sampling_rt_stream stream) {
  return run<ops::TopK>(kernel, stream, args);
}

sampling_rt_result sampling_rt_topk_host(const sampling_rt_kernel* kernel,
                                         const sampling_rt_topk_args* args) {
  return run_host<ops::TopK>(kernel, args);
}

sampling_rt_result sampling_rt_audit(const sampling_rt_kernel* kernel,
                                     const sampling_rt_sample_args* args,
                                     sampling_rt_audit_report* report) {
  return guarded([&] {
    write(report, {});
    const ops::Kernel& ready = required("kernel", kernel);
    write(report, public_form(audit::check_kernel(ready, call_of<ops::Sample>(ready.spec, args))));
  });
}

sampling_rt_result sampling_rt_audit_tokens(const sampling_rt_spec* spec,
                                            const sampling_rt_sample_args* args,
                                            sampling_rt_audit_report* report) {
  return guarded([&] {
    write(report, {});
    const Spec checked = spec_of(read(spec));
    write(report, public_form(audit::check_tokens(checked, call_of<ops::Sample>(checked, args))));
  });
}

sampling_rt_result sampling_rt_audit_verified(const sampling_rt_spec* spec,
                                              const sampling_rt_sample_args* target,
                                              const sampling_rt_verify_args* args,
                                              sampling_rt_audit_report* report) {
  return guarded([&] {
    write(report, {});
    const Spec checked = spec_of(read(spec));
    write(report,
          public_form(audit::check_verified(checked, call_of<ops::Verify>(checked, target, args))));
  });
}

}  // extern "C"
