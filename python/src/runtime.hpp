// The process's one runtime, and the kernels that calls have asked it for. The GIL guards both.
#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <sampling_rt/sampling_rt.hpp>

#include "arguments.hpp"
#include "context.hpp"
#include "spec/spec.hpp"

namespace srt::python {

namespace nb = nanobind;

/// Sets the Python function that gives the options of a runtime that was not configured.
void set_default_options(nb::handle function);

/// Creates the runtime, which must not exist yet.
void configure(nb::handle keywords);

/// Created on first use and never destroyed, since a graph may outlive the interpreter.
sampling_rt::Runtime& runtime();

void add_to_manifest(const Spec& spec);

/// As JSON: those specs, and each that `kernel_for` has been asked for with valid arguments.
std::string manifest();

/// The first request for a spec tries `check` on a CPU kernel, so that bad arguments are refused
/// before a compile, and releases the GIL.
sampling_rt::Kernel kernel_for(const sampling_rt::Spec& spec, const CallContext& context,
                               const std::function<void(sampling_rt::Kernel)>& check);

/// Finds the kernel for `operation`, a member of Kernel whose first arguments are `args`.
template <class Operation, class Args, class... More>
sampling_rt::Kernel checked_kernel(const sampling_rt::Spec& spec, const CallContext& context,
                                   Operation operation, const Args& args, const More&... more) {
  const auto check = [&](sampling_rt::Kernel on_cpu) {
    Args without_rows = args;
    without_rows.batch = without_rows.blocks_per_row = 0;
    (on_cpu.*operation)(without_rows, more..., nullptr);
  };
  return kernel_for(spec, context, std::cref(check));
}

template <class Operation, class... Args>
void launch(const sampling_rt::Spec& spec, std::int32_t device, std::uintptr_t stream_address,
            Operation operation, const Args&... args) {
  const auto stream = reinterpret_cast<sampling_rt_stream>(stream_address);
  const CallContext context(device, stream);
  const sampling_rt::Kernel kernel = checked_kernel(spec, context, operation, args...);
  const nb::gil_scoped_release released;
  (kernel.*operation)(args..., stream);
}

template <class Operation, class... Args>
void run(const sampling_rt::Spec& spec, const Arguments& given, std::uintptr_t stream,
         Operation operation, const Args&... args) {
  given.refuse_unread();
  mark_written(given.written());
  launch(spec, given.device(), stream, operation, args...);
}

}  // namespace srt::python
