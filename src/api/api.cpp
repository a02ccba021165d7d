// The exported functions. No exception leaves this file.
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "api/calls.hpp"
#include "api/runtime.hpp"
#include "api/structs.hpp"
#include "api/system.hpp"
#include "common/text.hpp"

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

sampling_rt_result sampling_rt_describe_system(sampling_rt_runtime* runtime, char** json) {
  return guarded([&] {
    required("json", json) = nullptr;
    *json = copy_of(describe_system(required("runtime", runtime).modules()));
  });
}

sampling_rt_result sampling_rt_spec_to_json(const sampling_rt_spec* spec, char** json) {
  return guarded([&] {
    required("json", json) = nullptr;
    *json = copy_of(to_json(spec_of(spec)));
  });
}

sampling_rt_result sampling_rt_prewarm(sampling_rt_runtime* runtime, const sampling_rt_spec* spec,
                                       const char* arch, sampling_rt_module_info* info) {
  return guarded([&] {
    if (info != nullptr) write(info, {});
    const int number = parse_arch(&required("arch", arch));
    jit::Modules& modules = required("runtime", runtime).modules();
    const Spec checked = spec_of(spec);
    const jit::Served served = modules.get(checked, {number});
    jit::require_stored(modules, checked, number);
    if (info != nullptr) write(info, public_form(served, number));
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

sampling_rt_result sampling_rt_get_kernel(sampling_rt_runtime* runtime,
                                          const sampling_rt_spec* spec, int32_t device,
                                          const sampling_rt_kernel** kernel,
                                          sampling_rt_module_info* info) {
  return guarded([&] {
    required("kernel", kernel) = nullptr;
    if (info != nullptr) write(info, {});
    sampling_rt_runtime& owner = required("runtime", runtime);
    const Spec checked = spec_of(spec);
    if (device == SAMPLING_RT_DEVICE_CPU) {
      *kernel = &owner.cpu_kernel(checked);
      return;
    }
    const driver::Context context = context_of(device);
    const auto [loaded, served] = owner.gpu_kernel(checked, context);
    *kernel = loaded;
    if (info != nullptr) write(info, public_form(served, context.device().arch));
  });
}

sampling_rt_result sampling_rt_sample(const sampling_rt_kernel* kernel,
                                      const sampling_rt_sample_args* args,
                                      sampling_rt_stream stream) {
  return guarded([&] {
    const ops::Kernel& ready = required("kernel", kernel);
    ops::sample(ready, call_of(ready.spec, args), stream);
  });
}

sampling_rt_result sampling_rt_sample_host(const sampling_rt_kernel* kernel,
                                           const sampling_rt_sample_args* args) {
  return guarded([&] {
    const ops::Kernel& ready = required("kernel", kernel);
    ops::sample_host(ready, call_of(ready.spec, args));
  });
}

uint64_t sampling_rt_row_seed(uint64_t seed, uint64_t row) { return mix_seed(seed, row); }

sampling_rt_result sampling_rt_filter(const sampling_rt_kernel* kernel,
                                      const sampling_rt_sample_args* sampling,
                                      const sampling_rt_filter_args* args,
                                      sampling_rt_stream stream) {
  return guarded([&] {
    const ops::Kernel& ready = required("kernel", kernel);
    ops::filter(ready, call_of(ready.spec, sampling, args), stream);
  });
}

sampling_rt_result sampling_rt_filter_host(const sampling_rt_kernel* kernel,
                                           const sampling_rt_sample_args* sampling,
                                           const sampling_rt_filter_args* args) {
  return guarded([&] {
    const ops::Kernel& ready = required("kernel", kernel);
    ops::filter_host(ready, call_of(ready.spec, sampling, args));
  });
}

sampling_rt_result sampling_rt_verify(const sampling_rt_kernel* kernel,
                                      const sampling_rt_sample_args* target,
                                      const sampling_rt_verify_args* args,
                                      sampling_rt_stream stream) {
  return guarded([&] {
    const ops::Kernel& ready = required("kernel", kernel);
    ops::verify(ready, call_of(ready.spec, target, args), stream);
  });
}

sampling_rt_result sampling_rt_verify_host(const sampling_rt_kernel* kernel,
                                           const sampling_rt_sample_args* target,
                                           const sampling_rt_verify_args* args) {
  return guarded([&] {
    const ops::Kernel& ready = required("kernel", kernel);
    ops::verify_host(ready, call_of(ready.spec, target, args));
  });
}

sampling_rt_result sampling_rt_topk(const sampling_rt_kernel* kernel,
                                    const sampling_rt_topk_args* args, sampling_rt_stream stream) {
  return guarded([&] {
    const ops::Kernel& ready = required("kernel", kernel);
    ops::topk(ready, call_of(ready.spec, args), stream);
  });
}

sampling_rt_result sampling_rt_topk_host(const sampling_rt_kernel* kernel,
                                         const sampling_rt_topk_args* args) {
  return guarded([&] {
    const ops::Kernel& ready = required("kernel", kernel);
    ops::topk_host(ready, call_of(ready.spec, args));
  });
}

sampling_rt_result sampling_rt_audit(const sampling_rt_kernel* kernel,
                                     const sampling_rt_sample_args* args,
                                     sampling_rt_audit_report* report) {
  return guarded([&] {
    write(report, {});
    const ops::Kernel& ready = required("kernel", kernel);
    write(report, public_form(audit::check_kernel(ready, call_of(ready.spec, args))));
  });
}

sampling_rt_result sampling_rt_audit_tokens(const sampling_rt_spec* spec,
                                            const sampling_rt_sample_args* args,
                                            sampling_rt_audit_report* report) {
  return guarded([&] {
    write(report, {});
    const Spec checked = spec_of(spec);
    write(report, public_form(audit::check_tokens(checked, call_of(checked, args).params)));
  });
}

sampling_rt_result sampling_rt_audit_verified(const sampling_rt_spec* spec,
                                              const sampling_rt_sample_args* target,
                                              const sampling_rt_verify_args* args,
                                              sampling_rt_audit_report* report) {
  return guarded([&] {
    write(report, {});
    const Spec checked = spec_of(spec);
    write(report,
          public_form(audit::check_verified(checked, call_of(checked, target, args).params)));
  });
}

}  // extern "C"
