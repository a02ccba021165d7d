// What a kernel's code may ask of the emulator.
#pragma once

#include <cstdint>
#include <source_location>

#pragma GCC visibility push(default)

namespace srt::emulator {

constexpr unsigned kLanes = 32;

struct Index {
  unsigned x;
};

struct Thread {
  Index index;
  Index threads;
  Index block;
  Index grid;
  unsigned cluster_size;
  unsigned cluster_rank;
  char* shared;
  unsigned shared_bytes;
};

/// The one that is running.
extern const Thread* running;

using Site = std::source_location;

/// Waits for the whole warp, and returns each lane's value.
const std::uint64_t* meet_warp(std::uint64_t value, Site site);

/// Waits for the whole block, and returns how many threads voted.
unsigned meet_block(bool vote, Site site);

void meet_cluster(Site site);

/// The twin of a shared address in another block of the cluster.
const void* in_block(const void* shared, unsigned rank);

/// Copies when this thread next waits for its copies, and not before.
void copy_later(void* to, const void* from, unsigned bytes);
void finish_copies();

/// Ends the launch.
void trap(const char* reason);

}  // namespace srt::emulator

#pragma GCC visibility pop
