// How the CPU back end runs. No setting changes a result.
#pragma once

#include <optional>
#include <string>

namespace srt::cpu {

struct Passes;

/// Those of the named instruction set, which the processor must have; or else of its fastest.
const Passes& passes_for(const std::optional<std::string>& isa);

struct Settings {
  unsigned threads;  ///< The most that work on one call, counting the caller's.
  const Passes* passes;
};

}  // namespace srt::cpu
