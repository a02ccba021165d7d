// The operations, each on the keywords of the Python function of its name.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>

namespace srt::python {

namespace nb = nanobind;

void sample(std::uintptr_t stream, const nb::dict& keywords);
void filter(std::uintptr_t stream, const nb::dict& keywords);
void verify(std::uintptr_t stream, const nb::dict& keywords);
void topk(std::uintptr_t stream, const nb::dict& keywords);

/// The arrays are on the host, and `device` draws unless there are `tokens`.
nb::dict audit(std::int32_t device, const nb::dict& keywords);
nb::dict audit_verified(const nb::dict& keywords);

}  // namespace srt::python
