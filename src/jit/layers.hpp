// The folders of a runtime's cache: the read-only ones in order, then the writable one.
#pragma once

#include <atomic>
#include <deque>

#include "cache/store.hpp"
#include "jit/events.hpp"

namespace srt::jit {

struct Found {
  cache::Address address;
  cache::Entry entry;
  const cache::Store* layer;
};

/// A folder that cannot be used gives a warning, once, and the runtime goes on without it. Only an
/// untrusted one is an error.
class Layers {
 public:
  /// Both outlive this.
  Layers(const Settings& settings, Events& events);

  /// Whether damage that is met is counted and set aside, or left as it is.
  enum class Damage { repair, leave };

  /// Sets `damaged` if it met an entry that failed its check.
  std::optional<Found> load(const cache::Address& address, Damage damage, bool* damaged = nullptr);

  /// Every whole entry of a family, in the order of the layers.
  std::vector<Found> family(const cache::Digest& family, Damage damage);

  void mark_used(const Found& found);

  /// Nothing if the build must go on without it.
  std::optional<cache::LockFile> lock(const cache::Address& address);

  /// Also brings the writable layer back within its size.
  void save(const cache::Address& address, const cache::Entry& entry);

  /// Throws if the writable layer would be refused.
  void check_trust();

 private:
  struct Layer {
    explicit Layer(cache::Store given) : store(std::move(given)) {}

    cache::Store store;
    std::atomic_flag warned;
  };

  template <class Action>
  void attempt(Layer& layer, Action action);

  std::optional<Found> load_from(Layer& layer, const cache::Address& address, Damage damage,
                                 bool* damaged);

  const Settings& settings_;
  Events& events_;
  std::deque<Layer> layers_;
  Layer* writable_ = nullptr;
  std::atomic_flag warned_of_no_folder_;
  std::atomic_flag warned_of_locks_;
};

}  // namespace srt::jit
