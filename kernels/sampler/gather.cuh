// Collecting the tokens in a range of values into every block's list of candidates.
#pragma once

#include "sampler/maxima.cuh"

namespace srt::sampler {

constexpr u32 kCandidates = kShape.candidates();

/// The values from `low` to `high`, both included.
struct ValueRange {
  float low;
  float high;

  bool holds(float value) const { return (value >= low) & (value <= high); }
};

/// Lives in shared memory. Its functions are for the whole cluster, and leave the same candidates
/// in every block, each in an order of its own.
class Candidates {
 public:
  /// Zeros then follow a short list, as ShortList needs. A barrier must follow.
  void clear() {
    if (threadIdx.x < kMostSorted) keys_[threadIdx.x] = 0;
    if (clears_words()) own_count_ = 0;
  }

  const Key* keys() const { return keys_; }

  /// Makes it the list of one key. For one thread.
  void set_only(Key key) { keys_[0] = key; }

  /// Gathers the tokens from `threshold` up, reading only the groups that have any. Returns their
  /// number, or any number above kCandidates. It comes after `clear` or `discard_head`.
  /// The last warp, which a short list leaves idle, also calls meanwhile().
  template <class Meanwhile>
  u32 gather_head(Row row, GroupMaxima& groups, float threshold, Meanwhile meanwhile) {
    groups.list_hot(threshold);
    if (warp::index() == kWarps - 1) meanwhile();
    row.for_each_window(
        [&](Row::Window window) { append_hot_groups(row, groups, threshold, window); });
    return merge();
  }

  /// Undoes `gather_head`.
  void discard_head(GroupMaxima& groups) {
    cluster::sync();  // No block still reads the list or its size.
    groups.clear();
    clear();  // Of the keys that overflowed too.
    __syncthreads();
  }

  /// Gathers the tokens in two ranges, which the caller knows to fit, by reading the row. `tiles`
  /// is as in TileFilter.
  u32 gather_ranges(Row row, ValueRange one, ValueRange other, const TileSummary* tiles) {
    cluster::sync();  // No block still reads the previous list.
    if (threadIdx.x == 0) own_count_ = 0;
    __syncthreads();
    const float least = fminf(one.low, other.low);
    const auto visit = [&](u32 first, const Row::Octet& octet) {
      if (octet.max() < least) return;
      append(row, octet, first, [&](float x) { return one.holds(x) | other.holds(x); });
    };
    row.for_each_octet(Direction::forwards, visit, {tiles, least});
    return merge();
  }

 private:
  /// Appends the octet's tokens whose values are wanted. False once the list has overflowed.
  template <class Wanted>
  bool append(Row row, const Row::Octet& octet, u32 first, Wanted wanted) {
    u32 matches = 0;
#pragma unroll
    for (u32 i = 0; i < Octet::kTokens; ++i) matches |= wanted(octet[i]) ? 1U << i : 0;
    if (matches == 0) return true;
    u32 place = atomicAdd(&own_count_, __popc(matches));
    if (place + __popc(matches) > kCandidates) return false;
#pragma unroll 1
    do {
      const u32 token = first + __ffs(matches) - 1;
      const Key key = key_of(row.value_in(octet, matches & -matches, token), token);
      if (place < warp::kLanes) first_keys_[place] = key;
      keys_[place++] = key;
      matches &= matches - 1;
    } while (matches != 0);
    return true;
  }

  /// Appends the tokens from `threshold` up, of the hot groups that lie in the window.
  void append_hot_groups(Row row, const GroupMaxima& groups, float threshold, Row::Window window) {
    constexpr u32 kInFlight = Row::kWindowed ? 1 : 2;  // Longer code costs more than it hides.
    const u32 octets = groups.hot_count() * kGroupOctets;
    bool fits = true;
    for (u32 base = threadIdx.x; base < octets && fits; base += kInFlight * kThreads) {
      u32 firsts[kInFlight];
      Row::Loaded<Row::Stored> loaded[kInFlight];
#pragma unroll
      for (u32 i = 0; i < kInFlight; ++i) {
        const u32 n = base + i * kThreads;
        if (n >= octets) break;
        firsts[i] = groups.hot_start(n / kGroupOctets) + n % kGroupOctets * Octet::kTokens;
        loaded[i] = row.load_octet(firsts[i]);
      }
#pragma unroll
      for (u32 i = 0; i < kInFlight; ++i) {
        if (base + i * kThreads >= octets) break;
        if (!window.holds(firsts[i])) continue;
        fits = append(row, row.values(loaded[i], firsts[i]), firsts[i],
                      [&](float x) { return x >= threshold; });
      }
    }
  }

  /// Copies the other blocks' candidates behind this block's own, which they are reading meanwhile.
  /// Returns the total; above kCandidates, nothing is copied.
  u32 merge() {
    cluster::sync();
    if (cluster::size() == 1) return own_count_;
    const u32 lane = warp::lane();
    const u32 from = warp::index() & (cluster::size() - 1);
    const u32 first = (warp::index() >> cluster::shift()) * warp::kLanes + lane;
    const Key* source = &cluster::peer(keys_[0], from);
    const Key early = first == lane ? cluster::peer(first_keys_[lane], from) : 0;
    const u32 count = counts_.by_lane(own_count_);
    const u32 total = warp::sum(count);
    if (total <= kCandidates && from != cluster::rank()) {
      const u32 size = __shfl_sync(warp::kAll, count, from);
      Key* target = keys_ + warp::sum(lane < from || lane == cluster::rank() ? count : 0);
      const u32 step = kThreads >> cluster::shift();
      if (first == lane && lane < size) target[lane] = early;
#pragma unroll 1
      for (u32 i = warp::kLanes + first; i < size; i += 3 * step) {  // Three reads in flight.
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

  alignas(16) Key keys_[kCandidates];
  Key first_keys_[warp::kLanes];  ///< A copy, which others read before they know `own_count_`.
  u32 own_count_;
  cluster::Twins<u32> counts_;
};

}  // namespace srt::sampler
