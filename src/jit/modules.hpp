// Spec to cubin: from memory, then from disk, then from the compiler.
#pragma once

#include <functional>
#include <future>
#include <map>
#include <mutex>

#include "jit/layers.hpp"

namespace srt::jit {

/// How one request was met. The module lives as long as the Modules that gave it.
struct Served {
  const Module* module;
  Origin origin;
  double seconds;
};

/// Where a module is to run.
struct Target {
  int arch;
  std::optional<int> driver_version = {};  ///< Unknown when prewarming.
};

/// Safe from many threads. Different specs compile in parallel, and one spec compiles once.
class Modules {
 public:
  explicit Modules(Settings settings, Ingredients ingredients = {});

  /// `load` is part of the request: its time is counted, and its failure is the request's.
  Served get(const Spec& spec, Target target, const std::function<void(const Module&)>& load = {});

  /// The key of a module on disk that has this very spec and runs on `arch`, whichever NVRTC made
  /// it. Compiles and changes nothing.
  std::optional<cache::Digest> stored(const Spec& spec, int arch);

  /// Throws if the writable cache folder would be refused.
  void check_trust() { layers_.check_trust(); }

  /// Finds NVRTC on first use.
  const driver::Nvrtc& compiler();

  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] Counters counters() const;

 private:
  struct Fetched {
    Module module;
    Origin origin;
  };

  Served fetch_once(const Recipe& recipe, Target target);
  Fetched fetch_with_compiler(const Recipe& wanted, Target target);
  Fetched build(const Recipe& recipe, bool damaged);
  Fetched fetch_without_compiler(const Recipe& wanted, Target target);

  /// The best entry of the recipe's family. `nearby` gets a remark on one that would not do.
  std::optional<Fetched> nearest_relative(const Recipe& recipe, Target target, std::string& nearby);
  Fetched reuse(Found found, u32 k, int arch);
  std::vector<std::string> reasons_to_build(const Recipe& recipe, int compiler_version);

  Settings settings_;
  Ingredients ingredients_;
  Events events_;
  Layers layers_;

  std::mutex compiler_mutex_;
  std::optional<driver::Nvrtc> compiler_;

  std::mutex memory_mutex_;  ///< Never held through a compile.
  std::map<std::pair<Spec, int>, std::shared_future<Fetched>> memory_;
};

/// Refuses a compiler whose cubins the driver cannot load, naming both versions and the remedy.
void check_driver_runs(int compiler_version, int driver_version);

}  // namespace srt::jit
