// Putting many modules in the cache, or checking that they are there.
#pragma once

#include <functional>

#include "jit/modules.hpp"
#include "spec/manifest.hpp"

namespace srt::jit {

struct PrewarmOptions {
  std::vector<int> archs;  ///< In place of the manifest's. Where neither has any: this machine's.
  std::size_t jobs;
  bool check;

  /// Called as each module is done, by one thread at a time.
  std::function<void(const Json& module, std::size_t done, std::size_t total)> progress = {};

  /// Asked before each module in the same way. While it holds, modules are only checked.
  std::function<bool()> should_stop = {};
};

/// The counts `built`, `reused`, `failed` and `missing`, and `modules`. A module that fails stops
/// no other.
Json prewarm(Modules& modules, const std::vector<Wanted>& wanted, const PrewarmOptions& options);

/// Throws unless a later process would find the module on disk.
void require_stored(Modules& modules, const Spec& spec, int arch);

}  // namespace srt::jit
