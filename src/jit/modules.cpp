#include "jit/modules.hpp"

#include <chrono>
#include <nlohmann/json.hpp>
#include <system_error>

#include "common/error.hpp"
#include "common/text.hpp"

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

}  // namespace

Modules::Modules(Settings settings, Ingredients ingredients)
    : settings_(std::move(settings)), ingredients_(std::move(ingredients)), events_(settings_) {
  if (settings_.cache_dir) store_.emplace(*settings_.cache_dir);
}

Served Modules::get(const Spec& spec, Target target,
                    const std::function<void(const Module&)>& load) {
  const Stopwatch watch;
  const Recipe recipe(spec, target.arch, ingredients_);
  try {
    if (target.driver_version) check_driver_runs(compiler().version(), *target.driver_version);
    Served served = fetch_once(recipe);
    if (load) load(*served.module);
    served.seconds = watch.seconds();
    events_.served(recipe, served.module->key, served.origin, served.seconds);
    return served;
  } catch (const std::exception& error) {
    events_.failed(recipe, error.what(), watch.seconds());
    throw;
  }
}

const driver::Nvrtc& Modules::compiler() {
  const std::lock_guard lock(compiler_mutex_);
  if (!compiler_) compiler_.emplace(settings_.nvrtc);
  return *compiler_;
}

Served Modules::fetch_once(const Recipe& recipe) {
  const std::string name = one_line(to_json(recipe.spec())) + arch_name(recipe.arch());
  std::promise<Fetched> promise;
  std::unique_lock lock(memory_mutex_);
  const auto [slot, first] = memory_.try_emplace(name, promise.get_future());
  const std::shared_future<Fetched> future = slot->second;
  lock.unlock();

  if (first) {
    try {
      promise.set_value(fetch(recipe));
    } catch (...) {
      lock.lock();
      memory_.erase(name);  // Those who wait share this failure; a later request tries again.
      lock.unlock();
      promise.set_exception(std::current_exception());
    }
  }
  const Fetched& fetched = future.get();
  return {&fetched.module, first ? fetched.origin : Origin::memory, 0};
}

Modules::Fetched Modules::fetch(const Recipe& recipe) {
  const driver::Nvrtc& nvrtc = compiler();
  const cache::Address address = recipe.address(nvrtc.version());
  if (auto cubin = read(address)) return {{address.key, std::move(*cubin)}, Origin::disk};

  const Stopwatch watch;
  cache::Entry entry{one_line(recipe.description(nvrtc.version())), recipe.compile(nvrtc)};
  events_.compiled(watch.seconds());
  write(address, entry);
  return {{address.key, std::move(entry.payload)}, Origin::built};
}

std::optional<std::string> Modules::read(const cache::Address& address) {
  if (!store_) return std::nullopt;
  try {
    if (auto entry = store_->load(address)) return std::move(entry->payload);
  } catch (const cache::Damaged& damage) {
    events_.damaged(store_->path_of(address).string(), damage.what());
  } catch (const std::system_error& error) {
    warn_once(in_quotes(error.what()));
  }
  return std::nullopt;
}

void Modules::write(const cache::Address& address, const cache::Entry& entry) {
  if (!store_) return warn_once("HOME, XDG_CACHE_HOME and SAMPLING_RT_CACHE_DIR are unset");
  try {
    store_->save(address, entry);
  } catch (const std::system_error& error) {
    warn_once(in_quotes(error.what()));
  }
}

void Modules::warn_once(std::string_view cause) {
  if (warned_.test_and_set()) return;
  events_.warn(
      fmt::format("the cache cannot be used, so modules are kept in memory only: {}", cause));
}

void check_driver_runs(int compiler_version, int driver_version) {
  if (compiler_version / 1000 <= driver_version / 1000) return;
  fail(
      Fault::unavailable,
      "the driver runs CUDA {} and cannot load what NVRTC {} compiles; upgrade the driver (CUDA 13 "
      "needs 580, CUDA 12 needs 525), or set SAMPLING_RT_NVRTC to a libnvrtc.so.{}",
      driver::version_name(driver_version), driver::version_name(compiler_version),
      driver_version / 1000);
}

}  // namespace srt::jit
