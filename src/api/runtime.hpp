// What is behind the opaque handles.
#pragma once

#include <array>
#include <map>
#include <mutex>

#include "core/parameter.hpp"
#include "cpu/settings.hpp"
#include "jit/modules.hpp"
#include "ops/kernel.hpp"

struct sampling_rt_kernel : srt::ops::Kernel {};

/// Keeps every kernel it has given out, since a graph may still hold one.
struct sampling_rt_runtime {
 public:
  explicit sampling_rt_runtime(srt::jit::Settings settings)
      : cpu_settings_{settings.cpu_threads, &srt::cpu::passes_for(settings.cpu_isa)},
        modules_(std::move(settings)) {}

  srt::jit::Modules& modules() { return modules_; }
  [[nodiscard]] const srt::cpu::Settings& cpu_settings() const { return cpu_settings_; }
  [[nodiscard]] srt::jit::Counters counters() const { return modules_.counters(); }

  const sampling_rt_kernel& cpu_kernel(const srt::Spec& spec);

  std::pair<const sampling_rt_kernel*, srt::jit::Served> gpu_kernel(
      const srt::Spec& spec, const srt::driver::Context& context);

  /// Every status bit that a row has raised, on any device.
  [[nodiscard]] srt::u32 row_status() const { return collect_marks(false); }
  srt::u32 take_row_status() { return collect_marks(true); }

 private:
  srt::u32 collect_marks(bool clear) const;

  using Kernels = std::map<srt::Spec, sampling_rt_kernel>;

  struct InContext {
    explicit InContext(const srt::driver::Context& context) : marks(context) {}

    srt::driver::MappedPage marks;
    Kernels kernels;
  };

  srt::cpu::Settings cpu_settings_;
  srt::jit::Modules modules_;
  mutable std::mutex mutex_;
  mutable std::array<srt::u32, srt::kStatusBits> cpu_marks_{};
  Kernels cpu_kernels_;
  std::map<unsigned long long, InContext> contexts_;
};
