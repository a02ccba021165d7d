// The CPU back end with settings of a test's choice.
#pragma once

#include "tests/support/sampler.hpp"

namespace srt::test {

struct CpuWith {
  explicit CpuWith(const char* threads, const char* isa = nullptr)
      : runtime([&] {
          sampling_rt::Options options;
          options.cpu_threads = threads;
          options.cpu_isa = isa;
          return options;
        }()) {}

  [[nodiscard]] Route route() const { return {.own_runtime = &runtime}; }

  sampling_rt::Runtime runtime;
};

}  // namespace srt::test
