#include "api/runtime.hpp"

#include <atomic>
#include <nlohmann/json.hpp>

#include "common/error.hpp"
#include "common/text.hpp"

using namespace srt;

const sampling_rt_kernel& sampling_rt_runtime::cpu_kernel(const Spec& spec) {
  const std::lock_guard lock(mutex_);
  return cpu_kernels_
      .try_emplace(one_line(to_json(spec)), sampling_rt_kernel{{spec, cpu_marks_.data(), {}}})
      .first->second;
}

std::pair<const sampling_rt_kernel*, jit::Served> sampling_rt_runtime::gpu_kernel(
    const Spec& spec, const driver::Context& context) {
  const driver::Device& device = context.device();
  if (device.arch < kOldestArch) {
    fail(Fault::unavailable, "the {} is {}, and the kernels need {} or newer", device.name,
         arch_name(device.arch), arch_name(kOldestArch));
  }
  const sampling_rt_kernel* kernel = nullptr;
  const auto load = [&](const jit::Module& module) {
    const driver::ContextScope scope(context);
    const std::string name = one_line(to_json(spec));
    const std::lock_guard lock(mutex_);
    InContext& loaded = contexts_.try_emplace(context.id(), context).first->second;
    if (!loaded.kernels.contains(name)) {
      Spec compiled = spec;
      compiled.k = module.k;
      loaded.kernels.emplace(name,
                             sampling_rt_kernel{{compiled, loaded.marks.on_device(),
                                                 ops::load(context, compiled, module.cubin)}});
    }
    kernel = &loaded.kernels.at(name);
  };
  const jit::Served served = modules_.get(spec, {device.arch, driver::version()}, load);
  return {kernel, served};
}

u32 sampling_rt_runtime::row_status() const {
  u32 status = 0;
  const auto collect = [&](u32* marks) {
    for (u32 bit = 0; bit < kStatusBits; ++bit) status |= std::atomic_ref(marks[bit]).load() << bit;
  };
  const std::lock_guard lock(mutex_);
  collect(cpu_marks_.data());
  for (const auto& [id, loaded] : contexts_) collect(loaded.marks.on_host());
  return status;
}
