#include "api/runtime.hpp"

#include <atomic>

#include "common/error.hpp"
#include "common/fork.hpp"

using namespace srt;

const sampling_rt_kernel& sampling_rt_runtime::cpu_kernel(const Spec& spec) {
  const ForkGuard guard;
  const std::lock_guard lock(mutex_);
  return cpu_kernels_
      .try_emplace(spec, sampling_rt_kernel{{spec, cpu_marks_.data(), {}, cpu_settings_}})
      .first->second;
}

std::pair<const sampling_rt_kernel*, jit::Served> sampling_rt_runtime::gpu_kernel(
    const Spec& spec, const driver::Context& context) {
  const driver::Device& device = context.device();
  ops::check_supported(device);
  const sampling_rt_kernel* kernel = nullptr;
  const auto load = [&](const jit::Module& module) {
    const driver::ContextScope scope(context);
    const std::lock_guard lock(mutex_);
    InContext& loaded = contexts_.try_emplace(context.id(), context).first->second;
    if (!loaded.kernels.contains(spec)) {
      Spec compiled = spec;
      compiled.k = module.k;
      loaded.kernels.emplace(
          spec, sampling_rt_kernel{{compiled, loaded.marks.on_device(),
                                    ops::load(context, compiled, module.arch, module.cubin)}});
    }
    kernel = &loaded.kernels.at(spec);
  };
  const jit::Served served = modules_.get(spec, {device.arch, driver::version()}, load);
  return {kernel, served};
}

u32 sampling_rt_runtime::collect_marks(bool clear) const {
  u32 status = 0;
  const auto collect = [&](u32* marks) {
    for (u32 bit = 0; bit < kStatusBits; ++bit) {
      const std::atomic_ref mark(marks[bit]);
      if (mark.load() == 0) continue;
      if (clear) mark.store(0);
      status |= 1U << bit;
    }
  };
  const ForkGuard guard;
  const std::lock_guard lock(mutex_);
  collect(cpu_marks_.data());
  for (const auto& [id, loaded] : contexts_) collect(loaded.marks.on_host());
  return status;
}
