#include "tests/emulator/cluster.hpp"

#include <algorithm>
#include <array>
#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>
#include <cstring>
#include <random>
#include <set>
#include <span>
#include <vector>

#include "tests/emulator/shim/thread.hpp"

namespace srt::emulator {

const Thread* running = nullptr;

namespace {

enum class Wait { nothing, warp, block, cluster, exited };

/// Where a thread has stopped.
struct Stop {
  Wait wait = Wait::nothing;
  Site site = {};

  bool operator==(const Stop& other) const {
    return wait == other.wait && site.line() == other.site.line() &&
           site.file_name() == other.site.file_name();
  }
};

struct Copy {
  void* to;
  const void* from;
  unsigned bytes;
};

struct Lane : Thread {
  boost::context::fiber fiber;
  boost::context::fiber scheduler;
  Stop stop;
  std::vector<Copy> copies;
};

struct Warp {
  std::array<Lane, kLanes> lanes;
  /// A lane may reach the next meeting while another still reads this one's values.
  std::array<std::array<std::uint64_t, kLanes>, 2> values;
  unsigned turn = 0;

  [[nodiscard]] const Stop& stop() const { return lanes[0].stop; }
};

struct Block {
  std::span<Warp> warps;
  std::vector<std::uint64_t> shared;
  unsigned votes = 0;  ///< At the barrier that is filling.
  unsigned voted = 0;  ///< At the last one.
  bool exited = false;
};

std::string describe(std::span<const Warp> warps) {
  std::set<std::string> places;
  for (const Warp& warp : warps) {
    for (const Lane& lane : warp.lanes) {
      const Site site = lane.stop.site;
      places.insert(lane.stop.wait == Wait::exited
                        ? "the end"
                        : std::string(site.file_name()) + ":" + std::to_string(site.line()));
    }
  }
  std::string text;
  for (const std::string& place : places)
    text += (text.empty() ? "threads are at " : " and ") + place;
  return text;
}

class Cluster {
 public:
  Cluster(const Launch& launch, unsigned first_block, std::uint64_t seed)
      : random_(seed),
        warps_(launch.cluster_size * launch.threads / kLanes),
        blocks_(launch.cluster_size) {
    // The odd size keeps the tops of the stacks from sharing a few lines of the CPU's cache.
    static boost::context::pooled_fixedsize_stack stacks((64 << 10) + 768, 512, 512);
    for (unsigned rank = 0; rank < launch.cluster_size; ++rank) {
      Block& block = blocks_[rank];
      block.warps =
          std::span(warps_).subspan(rank * launch.threads / kLanes, launch.threads / kLanes);
      block.shared.resize(launch.shared_bytes / sizeof(std::uint64_t) + 1);
      poison(block);
      for (unsigned index = 0; index < launch.threads; ++index) {
        Lane& lane = block.warps[index / kLanes].lanes[index % kLanes];
        static_cast<Thread&>(lane) = {{index},
                                      {launch.threads},
                                      {first_block + rank},
                                      {launch.blocks},
                                      launch.cluster_size,
                                      rank,
                                      reinterpret_cast<char*>(block.shared.data()),
                                      launch.shared_bytes};
        lane.fiber = {std::allocator_arg, stacks, [&](boost::context::fiber&& scheduler) {
                        lane.scheduler = std::move(scheduler);
                        launch.kernel(launch.params);
                        lane.stop = {Wait::exited};
                        return std::move(lane.scheduler);
                      }};
      }
    }
  }

  std::string run() {
    // A warp goes on for about this many meetings before another has its turn.
    const unsigned patience = std::array{1U, 8U, 1000U, 1000U}[random_() % 4];
    release(warps_);
    while (!ready_.empty() && fault_.empty()) {
      std::swap(ready_[random_() % ready_.size()], ready_.back());
      warp_ = ready_.back();
      do {
        step();
      } while (fault_.empty() && warp_->stop().wait == Wait::warp && random_() % patience != 0);
      if (warp_->stop().wait == Wait::warp) continue;
      ready_.pop_back();
      arrive();
    }
    if (fault_.empty() && !all_stop_at(warps_, {Wait::exited}))
      fault_ = "not every thread reaches a barrier: " + describe(warps_);
    return fault_;
  }

  // The rest are called by the running thread.

  Lane& lane() { return warp_->lanes[running->index.x % kLanes]; }

  void wait(Stop stop) {
    Lane& own = lane();
    own.stop = stop;
    own.scheduler = std::move(own.scheduler).resume();
  }

  const std::uint64_t* meet_warp(std::uint64_t value, Site site) {
    std::array<std::uint64_t, kLanes>& values = warp_->values[warp_->turn % 2];
    values[running->index.x % kLanes] = value;
    wait({Wait::warp, site});
    return values.data();
  }

  unsigned meet_block(bool vote, Site site) {
    Block& block = blocks_[running->cluster_rank];
    block.votes += vote ? 1 : 0;
    wait({Wait::block, site});
    return block.voted;
  }

  const void* in_block(const void* shared, unsigned rank) {
    if (rank >= blocks_.size()) trap("a block outside the cluster is read");
    if (blocks_[rank].exited) trap("the shared memory of a block that has exited is read");
    return reinterpret_cast<const char*>(blocks_[rank].shared.data()) +
           (static_cast<const char*>(shared) - running->shared);
  }

  void trap(const char* reason) {
    fault_ = reason;
    wait({});
  }

 private:
  static bool all_stop_at(std::span<const Warp> warps, const Stop& stop) {
    return std::ranges::all_of(warps, [&](const Warp& warp) { return warp.stop() == stop; });
  }

  void poison(Block& block) {
    const std::uint64_t word = random_() % 4 == 0 ? ~0ULL : random_();
    std::ranges::fill(block.shared, word);
  }

  void release(std::span<Warp> warps) {
    for (Warp& warp : warps) {
      warp.lanes[0].stop = {};
      ready_.push_back(&warp);
    }
  }

  /// Runs each lane of the warp to its next stop, which must be the same for all.
  void step() {
    const std::uint64_t order = random_();
    ++warp_->turn;
    for (unsigned i = 0; i < kLanes; ++i) {
      Lane& lane = warp_->lanes[((order >> 8) + i * (order | 1)) % kLanes];
      running = &lane;
      lane.fiber = std::move(lane.fiber).resume();
      if (!fault_.empty()) return;
    }
    if (!std::ranges::all_of(warp_->lanes,
                             [&](const Lane& lane) { return lane.stop == warp_->stop(); }))
      fault_ = "not every lane reaches a barrier or a warp operation: " + describe({warp_, 1});
  }

  /// The warp has reached a barrier or the end, and may be the last to.
  void arrive() {
    const Stop stop = warp_->stop();
    Block& block = blocks_[warp_->lanes[0].cluster_rank];
    if (!all_stop_at(stop.wait == Wait::cluster ? std::span(warps_) : block.warps, stop)) return;
    if (stop.wait == Wait::cluster) {
      release(warps_);
    } else if (stop.wait == Wait::block) {
      block.voted = std::exchange(block.votes, 0);
      release(block.warps);
    } else {
      block.exited = true;
      poison(block);
    }
  }

  std::mt19937_64 random_;
  std::vector<Warp> warps_;
  std::vector<Block> blocks_;
  std::vector<Warp*> ready_;
  Warp* warp_ = nullptr;  ///< Of the running thread.
  std::string fault_;
};

Cluster* cluster = nullptr;

}  // namespace

std::string run_cluster(const Launch& launch, unsigned first_block, std::uint64_t seed) {
  Cluster own(launch, first_block, seed);
  cluster = &own;
  std::string fault = own.run();
  cluster = nullptr;
  return fault;
}

const std::uint64_t* meet_warp(std::uint64_t value, Site site) {
  return cluster->meet_warp(value, site);
}
unsigned meet_block(bool vote, Site site) { return cluster->meet_block(vote, site); }
void meet_cluster(Site site) { cluster->wait({Wait::cluster, site}); }
const void* in_block(const void* shared, unsigned rank) { return cluster->in_block(shared, rank); }
void trap(const char* reason) { cluster->trap(reason); }

void copy_later(void* to, const void* from, unsigned bytes) {
  cluster->lane().copies.push_back({to, from, bytes});
}

void finish_copies() {
  for (const Copy& copy : std::exchange(cluster->lane().copies, {})) {
    std::memset(copy.to, 0, sizeof(std::uint32_t));
    std::memcpy(copy.to, copy.from, copy.bytes);
  }
}

}  // namespace srt::emulator
