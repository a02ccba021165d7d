#include "jit/modules.hpp"

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>
#include <system_error>

#include "common/error.hpp"
#include "common/fork.hpp"
#include "common/text.hpp"
#include "spec/manifest.hpp"

namespace srt::jit {
namespace {

class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

bool can_stand_in(const Relative& relative) {
  return relative.same_source && relative.same_options;
}

bool driver_runs(int compiler_version, int driver_version) {
  return compiler_version / 1000 <= driver_version / 1000;
}

}  // namespace

Modules::Modules(Settings settings, Ingredients ingredients)
    : settings_(std::move(settings)),
      ingredients_(std::move(ingredients)),
      events_(settings_),
      layers_(settings_, events_) {}

Served Modules::get(const Spec& spec, Target target,
                    const std::function<void(const Module&)>& load) {
  const Stopwatch watch;
  const ForkGuard guard;
  const Recipe recipe(spec, target.arch, ingredients_);
  try {
    if (target.driver_version && !settings_.no_compile)
      check_driver_runs(compiler().version(), *target.driver_version);
    Served served = fetch_once(recipe, target);
    if (load) load(*served.module);
    served.seconds = watch.seconds();
    events_.served(recipe, *served.module, served.origin, served.seconds);
    return served;
  } catch (const std::exception& error) {
    events_.failed(recipe, error.what(), watch.seconds());
    throw;
  }
}

std::optional<cache::Digest> Modules::stored(const Spec& spec, int arch) {
  const ForkGuard guard;
  for (const Recipe& recipe : Recipe(spec, arch, ingredients_).with_compatible()) {
    for (const Found& found : layers_.family(recipe.family(), Layers::Damage::leave)) {
      const auto relative = recipe.compare(found.entry.description);
      if (relative && can_stand_in(*relative) && relative->k == spec.k) return found.address.key;
    }
  }
  return std::nullopt;
}

const driver::Nvrtc& Modules::compiler() {
  const ForkGuard guard;
  const std::lock_guard lock(compiler_mutex_);
  if (!compiler_) compiler_.emplace(settings_.nvrtc);
  return *compiler_;
}

Counters Modules::counters() const {
  const ForkGuard guard;
  return events_.counters();
}

Served Modules::fetch_once(const Recipe& recipe, Target target) {
  const std::pair key{recipe.spec(), recipe.arch()};
  std::promise<Fetched> promise;
  std::unique_lock lock(memory_mutex_);
  const auto [slot, first] = memory_.try_emplace(key, promise.get_future());
  const std::shared_future<Fetched> future = slot->second;
  lock.unlock();

  if (first) {
    try {
      promise.set_value(settings_.no_compile ? fetch_without_compiler(recipe, target)
                                             : fetch_with_compiler(recipe, target));
    } catch (...) {
      lock.lock();
      memory_.erase(key);  // Those who wait share this failure; a later request tries again.
      lock.unlock();
      promise.set_exception(std::current_exception());
    }
  }
  const Fetched& fetched = future.get();
  return {&fetched.module, first ? fetched.origin : Origin::memory, 0};
}

Modules::Fetched Modules::fetch_with_compiler(const Recipe& wanted, Target target) {
  const driver::Nvrtc& nvrtc = compiler();
  bool damaged = false;
  const auto cached = [&](const Recipe& recipe) -> std::optional<Fetched> {
    auto found = layers_.load(recipe.address(nvrtc.version()), Layers::Damage::repair, &damaged);
    if (!found) return std::nullopt;
    return reuse(std::move(*found), recipe.spec().k, recipe.arch());
  };
  if (auto own = cached(wanted)) return std::move(*own);

  // A GPU takes any module that runs on it. A prewarm takes the nearest that this NVRTC can build.
  const std::vector<Recipe> recipes = wanted.with_compatible();
  const auto known = std::ranges::find_first_of(recipes, nvrtc.architectures(), {}, &Recipe::arch);
  const Recipe& buildable = known == recipes.end() ? wanted : *known;
  for (const Recipe& other : std::span(recipes).subspan(1)) {
    if (!target.driver_version && &other != &buildable) continue;
    if (auto compatible = cached(other)) return std::move(*compatible);
  }
  return build(buildable, damaged);
}

Modules::Fetched Modules::build(const Recipe& recipe, bool damaged) {
  const driver::Nvrtc& nvrtc = compiler();
  const cache::Address address = recipe.address(nvrtc.version());
  const u32 k = recipe.spec().k;
  const std::optional<cache::LockFile> lock = layers_.lock(address);
  // Whoever held the lock has probably built it.
  if (auto found = layers_.load(address, Layers::Damage::leave))
    return reuse(std::move(*found), k, recipe.arch());

  auto reasons =
      damaged ? std::vector<std::string>{"damaged"} : reasons_to_build(recipe, nvrtc.version());
  const Stopwatch watch;
  cache::Entry entry{one_line(recipe.description(nvrtc.version())), recipe.compile(nvrtc)};
  events_.compiled(watch.seconds());
  layers_.save(address, entry);
  return {{address.key, std::move(entry.payload), k, recipe.arch(), std::move(reasons)},
          Origin::built};
}

Modules::Fetched Modules::fetch_without_compiler(const Recipe& wanted, Target target) {
  std::string nearby;
  for (const Recipe& recipe : wanted.with_compatible()) {
    if (auto fetched = nearest_relative(recipe, target, nearby)) return std::move(*fetched);
  }
  fail(Fault::not_cached,
       "the module is not cached{}, and no-compile mode is on. With SAMPLING_RT_NO_COMPILE unset, "
       "run: {}",
       nearby, prewarm_command(wanted.spec(), wanted.arch()));
}

std::optional<Modules::Fetched> Modules::nearest_relative(const Recipe& recipe, Target target,
                                                          std::string& nearby) {
  const u32 k = recipe.spec().k;
  // The same k, else the nearest above it, else the nearest below; then the newest compiler.
  const auto preference = [&](const Relative& r) {
    return std::tuple{r.k < k, r.k < k ? k - r.k : r.k - k, -r.compiler_version};
  };
  std::optional<std::pair<Relative, Found>> best;
  for (Found& found : layers_.family(recipe.family(), Layers::Damage::repair)) {
    const auto relative = recipe.compare(found.entry.description);
    if (!relative || !can_stand_in(*relative)) {
      nearby = " (the cache has one from another version of this library)";
    } else if (target.driver_version &&
               !driver_runs(relative->compiler_version, *target.driver_version)) {
      nearby = fmt::format(
          " (the cache has one from NVRTC {}, which this driver, for CUDA {}, cannot load)",
          driver::version_name(relative->compiler_version),
          driver::version_name(*target.driver_version));
    } else if (!best || preference(*relative) < preference(best->first)) {
      best.emplace(*relative, std::move(found));
    }
  }
  if (!best) return std::nullopt;
  return reuse(std::move(best->second), best->first.k, recipe.arch());
}

Modules::Fetched Modules::reuse(Found found, u32 k, int arch) {
  layers_.mark_used(found);
  return {{found.address.key, std::move(found.entry.payload), k, arch, {}}, Origin::disk};
}

std::vector<std::string> Modules::reasons_to_build(const Recipe& recipe, int compiler_version) {
  std::vector<std::string> fewest;
  for (const Found& found : layers_.family(recipe.family(), Layers::Damage::leave)) {
    const auto relative = recipe.compare(found.entry.description);
    if (!relative || relative->k != recipe.spec().k) continue;
    std::vector<std::string> differences;
    if (!relative->same_source) differences.emplace_back("source");
    if (relative->compiler_version != compiler_version) differences.emplace_back("compiler");
    if (!relative->same_options) differences.emplace_back("options");
    if (fewest.empty() || differences.size() < fewest.size()) fewest = std::move(differences);
  }
  if (fewest.empty()) fewest.emplace_back("new_spec");
  return fewest;
}

void check_driver_runs(int compiler_version, int driver_version) {
  if (driver_runs(compiler_version, driver_version)) return;
  fail(
      Fault::unavailable,
      "the driver runs CUDA {} and cannot load what NVRTC {} compiles; upgrade the driver (CUDA 13 "
      "needs 580, CUDA 12 needs 525), or set SAMPLING_RT_NVRTC to a libnvrtc.so.{}",
      driver::version_name(driver_version), driver::version_name(compiler_version),
      driver_version / 1000);
}

}  // namespace srt::jit
