// The operations, each on the keywords of the Python function of its name.
#pragma once

#include "keywords.hpp"

namespace srt::python {

struct Operation {
  Op op;
  Keywords (*keywords)();
  void (*run)(std::uintptr_t stream, const nb::dict& keywords);
};

extern const Operation kSample;
extern const Operation kFilter;
extern const Operation kScore;
extern const Operation kVerify;
extern const Operation kTopK;

inline constexpr std::array kOperations{&kSample, &kFilter, &kScore, &kVerify, &kTopK};

/// The arrays are on the host, and `device` draws unless there are `tokens`.
nb::dict audit(std::int32_t device, const nb::dict& keywords);
nb::dict audit_verified(const nb::dict& keywords);

}  // namespace srt::python
