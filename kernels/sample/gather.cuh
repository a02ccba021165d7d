// Collecting the tokens in a range of values into every block's list of candidates.
#pragma once

#include "sample/scan.cuh"

namespace srt {

/// The values from `low` to `high`, both included.
struct ValueRange {
  float low;
  float high;

  bool holds(float value) const { return (value >= low) & (value <= high); }
};

namespace detail {

/// Appends the octet's tokens whose values are wanted. False once the list has overflowed.
template <class Wanted>
bool append(Row row, const Row::Octet& octet, u32 first, Wanted wanted) {
  u32 matches = 0;
#pragma unroll
  for (u32 i = 0; i < Octet::kTokens; ++i) matches |= wanted(octet[i]) ? 1U << i : 0;
  if (matches == 0) return true;
  u32 slot = atomicAdd(&shared().own_candidates, __popc(matches));
  if (slot + __popc(matches) > kCandidates) return false;
#pragma unroll 1
  do {  // A value that needs no preparing is quicker to read again, from L1.
    const u32 token = first + __ffs(matches) - 1;
    const Key key =
        key_of(Row::kConverted ? octet.selected(matches & -matches) : row.at(token), token);
    if (slot < warp::kLanes) shared().first_candidates[slot] = key;
    shared().candidates[slot++] = key;
    matches &= matches - 1;
  } while (matches != 0);
  return true;
}

/// Appends the tokens from `floor` up, of the hot groups that lie in the covered tiles.
inline void append_hot_groups(Row row, float floor, u32 first_tile, u32 end_tile) {
  constexpr u32 kGroupOctets = kGroupTokens / Octet::kTokens;
  constexpr u32 kInFlight = kEdits ? 1 : 2;  // Longer code costs more than it hides.
  const u32 octets = shared().hot_count * kGroupOctets;
  bool fits = true;
  for (u32 base = threadIdx.x; base < octets && fits; base += kInFlight * kThreads) {
    u32 firsts[kInFlight];
    Row::Loaded<Row::Stored> loaded[kInFlight];
#pragma unroll
    for (u32 i = 0; i < kInFlight; ++i) {
      const u32 n = base + i * kThreads;
      if (n >= octets) break;
      firsts[i] =
          group_start(shared().groups.hot[n / kGroupOctets]) + n % kGroupOctets * Octet::kTokens;
      loaded[i] = row.load_octet(firsts[i]);
    }
#pragma unroll
    for (u32 i = 0; i < kInFlight; ++i) {
      if (base + i * kThreads >= octets) break;
      if (kEdits && firsts[i] / kTileTokens - first_tile >= end_tile - first_tile) continue;
      fits = append(row, Row::values(loaded[i], firsts[i]), firsts[i],
                    [&](float x) { return x >= floor; });
    }
  }
}

/// Copies the other blocks' candidates behind this block's own, which they are reading meanwhile.
/// Returns the total; above kCandidates, nothing is copied.
inline u32 merge_candidates() {
  cluster::sync();
  if (cluster::size() == 1) return shared().own_candidates;
  const u32 lane = warp::lane();
  const u32 from = warp::index() & (cluster::size() - 1);
  const u32 first = (warp::index() >> cluster::shift()) * warp::kLanes + lane;
  const Key* source = &cluster::peer(shared().candidates[0], from);
  const u32 any_count = cluster::peer(shared().own_candidates, lane & (cluster::size() - 1));
  const Key early = first == lane ? cluster::peer(shared().first_candidates[lane], from) : 0;
  const u32 count = lane < cluster::size() ? any_count : 0;
  const u32 total = warp::sum(count);
  if (total <= kCandidates && from != cluster::rank()) {
    const u32 size = __shfl_sync(warp::kAll, count, from);
    Key* target =
        shared().candidates + warp::sum(lane < from || lane == cluster::rank() ? count : 0);
    const u32 step = kThreads >> cluster::shift();
    if (first == lane && lane < size) target[lane] = early;
#pragma unroll 1
    for (u32 i = warp::kLanes + first; i < size; i += 3 * step) {  // Three remote reads in flight.
      const Key keys[] = {source[i], source[min(i + step, size - 1)],
                          source[min(i + 2 * step, size - 1)]};
#pragma unroll
      for (u32 j = 0; j < 3; ++j) {
        if (i + j * step < size) target[i + j * step] = keys[j];
      }
    }
  }
  __syncthreads();
  return total;
}

}  // namespace detail

/// Gathers the tokens from `floor` up, reading only the groups that have any, and returns their
/// number, or any number above kCandidates. Needs `hot_count` and `own_candidates` cleared.
inline u32 gather_head(Row row, float floor) {
  u32 hot = groups_reaching(floor);
  if (hot != 0) {
    u32 slot = atomicAdd(&shared().hot_count, __popc(hot));
#pragma unroll 1
    for (; hot != 0; hot &= hot - 1) {
      shared().groups.hot[slot++] = static_cast<u16>(own_group(__ffs(hot) - 1));
    }
  }
  __syncthreads();

  u32 end = 0;
#pragma unroll 1
  do {
    const u32 first_tile = end;
    end = row.cover(first_tile);
    detail::append_hot_groups(row, floor, first_tile, end);
  } while (end < kTiles);
  return detail::merge_candidates();
}

/// Undoes `gather_head`.
inline void discard_head() {
  cluster::sync();  // No block still reads the list or its size.
  if (threadIdx.x < kShortList) shared().candidates[threadIdx.x] = 0;
  if (threadIdx.x == 0) shared().hot_count = shared().own_candidates = 0;
  __syncthreads();
}

/// Gathers the tokens in two ranges, which the caller knows to fit, by reading the whole row.
inline u32 gather_ranges(Row row, ValueRange one, ValueRange other) {
  cluster::sync();  // No block still reads the previous list.
  if (threadIdx.x == 0) shared().own_candidates = 0;
  __syncthreads();
  row.for_each_octet(Direction::forwards, [&](u32 first, const Row::Octet& octet) {
    detail::append(row, octet, first, [&](float x) { return one.holds(x) | other.holds(x); });
  });
  return detail::merge_candidates();
}

}  // namespace srt
