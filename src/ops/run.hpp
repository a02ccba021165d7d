// The one way that an operation is run.
//
// An operation is a struct that holds one call, and has:
//   kOp                  and kSharded, if it is for a sharded spec
//   a constructor        from the spec and the C structs, which checks sizes and dtypes
//   params, route        the kernel's argument, and what the caller decided about the launch
//   arrays(spec)         refuses what cannot be run, and lists the arrays of `params`
//   run_on_cpu(spec, settings)
//   launch(spec, gpu, stream)
#pragma once

#include "common/error.hpp"
#include "ops/arrays.hpp"

namespace srt::ops {

template <class Operation, class... Args>
Operation make_call(const Spec& spec, const Args&... args) {
  if (spec.op != Operation::kOp) reject("the spec's op", name_of(spec.op), name_of(Operation::kOp));
  if (spec.sharded != requires { Operation::kSharded; }) {
    reject("the spec's sharded", spec.sharded ? "on" : "off",
           "on for the functions that take shards, and only for those");
  }
  return Operation(spec, args...);
}

/// On the memory of the kernel's own device.
template <class Operation>
void run(const Kernel& kernel, Operation call, CUstream stream) {
  call.arrays(kernel.spec).check();
  check_route(kernel, call.route, stream);
  call.params.marks = kernel.marks;
  if (kernel.gpu) {
    call.launch(kernel.spec, *kernel.gpu, stream);
  } else {
    call.run_on_cpu(kernel.spec, kernel.cpu);
  }
}

/// On host memory, whatever the kernel's device. Returns when the outputs are there.
template <class Operation>
void run_host(const Kernel& kernel, Operation call) {
  if (!kernel.gpu || call.params.batch == 0) return run(kernel, call, nullptr);
  const Arrays arrays = call.arrays(kernel.spec);
  arrays.check();
  const Staging staging(kernel.gpu->context, arrays);
  run(kernel, call, nullptr);
  staging.finish();
}

}  // namespace srt::ops
