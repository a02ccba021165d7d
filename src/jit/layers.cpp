#include "jit/layers.hpp"

#include "cache/prune.hpp"
#include "common/error.hpp"
#include "common/text.hpp"

namespace srt::jit {

template <class Action>
void Layers::attempt(Layer& layer, Action action) {
  try {
    action();
  } catch (const cache::Untrusted& folder) {
    fail(
        Fault::io_failed,
        "{} the cache folder {}, and a cubin is code; {}, choose another, or set "
        "SAMPLING_RT_ALLOW_WORLD_WRITABLE=1",
        folder.owner ? fmt::format("another user ({}) owns", *folder.owner) : "anyone can write to",
        in_quotes(folder.what()),
        folder.owner ? "take it over, let one of your groups write to it" : "run chmod o-w on it");
  } catch (const std::system_error& error) {
    if (layer.warned.test_and_set()) return;
    events_.warn(fmt::format("{}: {}",
                             &layer == writable_
                                 ? "the cache cannot be used, so modules are kept in memory only"
                                 : "a read-only cache folder is skipped",
                             in_quotes(error.what())));
  }
}

Layers::Layers(const Settings& settings, Events& events) : settings_(settings), events_(events) {
  for (const std::string& folder : settings.readonly_dirs) {
    // One that is not there is most likely a volume that was not mounted.
    attempt(layers_.emplace_back(cache::Store(folder)),
            [&] { static_cast<void>(std::filesystem::canonical(folder)); });
  }
  if (!settings.cache_dir) return;
  const auto trust =
      settings.allow_world_writable ? cache::Trust::any_folder : cache::Trust::no_strangers;
  writable_ = &layers_.emplace_back(cache::Store(*settings.cache_dir, trust));
}

std::optional<Found> Layers::load_from(Layer& layer, const cache::Address& address, Damage damage,
                                       bool* damaged) {
  std::optional<Found> found;
  attempt(layer, [&] {
    try {
      if (auto entry = layer.store.load(address))
        found = {address, std::move(*entry), &layer.store};
    } catch (const cache::Damaged& how) {
      if (damaged != nullptr) *damaged = true;
      if (damage == Damage::leave) return;
      events_.damaged(layer.store.path_of(address).string(), how.what());
      if (&layer == writable_) layer.store.set_aside(address);
    }
  });
  return found;
}

std::optional<Found> Layers::load(const cache::Address& address, Damage damage, bool* damaged) {
  for (Layer& layer : layers_) {
    if (auto found = load_from(layer, address, damage, damaged)) return found;
  }
  return std::nullopt;
}

std::vector<Found> Layers::family(const cache::Digest& family, Damage damage) {
  std::vector<Found> members;
  for (Layer& layer : layers_) {
    attempt(layer, [&] {
      for (const cache::Address& address : layer.store.entries_of(family)) {
        if (auto found = load_from(layer, address, damage, nullptr))
          members.push_back(std::move(*found));
      }
    });
  }
  return members;
}

void Layers::mark_used(const Found& found) {
  if (writable_ == nullptr || found.layer != &writable_->store) return;
  attempt(*writable_, [&] { found.layer->mark_used(found.address); });
}

std::optional<cache::LockFile> Layers::lock(const cache::Address& address) {
  if (writable_ == nullptr || settings_.lock_timeout.count() == 0) return std::nullopt;
  std::string problem = fmt::format("it was not free within {} s", settings_.lock_timeout.count());
  try {
    if (auto lock = writable_->store.lock(address, settings_.lock_timeout)) return lock;
  } catch (const cache::LockFailed& error) {
    problem = in_quotes(error.what());
  } catch (const std::system_error&) {
    return std::nullopt;  // The folder itself is at fault, and saving will say so.
  }
  if (!warned_of_locks_.test_and_set())
    events_.warn("compiling without the cache's lock: " + problem);
  return std::nullopt;
}

void Layers::save(const cache::Address& address, const cache::Entry& entry) {
  if (writable_ == nullptr) {
    if (warned_of_no_folder_.test_and_set()) return;
    return events_.warn(
        "HOME, XDG_CACHE_HOME and SAMPLING_RT_CACHE_DIR are unset, so modules are kept in memory "
        "only");
  }
  attempt(*writable_, [&] {
    writable_->store.save(address, entry);
    cache::prune(writable_->store, {.bytes = settings_.cache_bytes, .spared = address});
  });
}

void Layers::check_trust() {
  if (writable_ != nullptr) attempt(*writable_, [&] { writable_->store.check_trust(); });
}

}  // namespace srt::jit
