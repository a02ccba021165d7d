// The process's one runtime, and the kernels that calls have asked it for. The GIL guards both.
#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <sampling_rt/sampling_rt.hpp>

#include "driver/cuda.hpp"

namespace srt::python {

namespace nb = nanobind;

/// Sets the Python function that gives the options of a runtime that was not configured.
void set_default_options(nb::handle function);

/// Creates the runtime, which must not exist yet.
void configure(nb::handle keywords);

/// Created on first use and never destroyed, since a graph may outlive the interpreter.
sampling_rt::Runtime& runtime();

struct Loaded {
  sampling_rt::Kernel kernel;
  CUcontext context;  ///< Null for the CPU.
};

/// The first request for a spec tries `check` on a CPU kernel, so that bad arguments are refused
/// before a compile, and releases the GIL.
Loaded kernel_for(const sampling_rt::Spec& spec, std::int32_t device,
                  const std::function<void(sampling_rt::Kernel)>& check);

/// Releases the GIL, and makes the kernel's context current if it is not.
class Running {
 public:
  explicit Running(const Loaded& loaded);
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;
  ~Running();

 private:
  nb::gil_scoped_release released_;
  decltype(&::cuCtxPopCurrent) pop_ = nullptr;
};

/// Finds the kernel for `operation`, a member of Kernel whose first arguments are `args`.
template <class Operation, class Args, class... More>
Loaded checked_kernel(const sampling_rt::Spec& spec, std::int32_t device, Operation operation,
                      const Args& args, const More&... more) {
  const auto check = [&](sampling_rt::Kernel on_cpu) {
    Args without_rows = args;
    without_rows.batch = without_rows.blocks_per_row = 0;
    (on_cpu.*operation)(without_rows, more..., nullptr);
  };
  return kernel_for(spec, device, std::cref(check));
}

template <class Operation, class... Args>
void run(const sampling_rt::Spec& spec, std::int32_t device, std::uintptr_t stream,
         Operation operation, const Args&... args) {
  const Loaded loaded = checked_kernel(spec, device, operation, args...);
  const Running running(loaded);
  (loaded.kernel.*operation)(args..., reinterpret_cast<sampling_rt_stream>(stream));
}

}  // namespace srt::python
