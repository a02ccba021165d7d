// Lists the first n tokens of a row in order, for any n.
//
// A block collects the keys above a threshold. Whenever its list fills up, it raises the threshold
// until little more than n are left. The first block then collects the others' lists in the same
// way, and sorts its own by counting. Each such round gives up to kMost tokens.
#pragma once

#include "sampler/list_ranking.cuh"

namespace srt::report {

using namespace sampler;

/// Lives in shared memory. No other block may be reading that memory when it starts.
class Leaders {
 public:
  /// The first `count` among the keys from `low` to `high`.
  struct Wanted {
    u32 count;
    Key low;
    Key high;
  };

  /// The first block calls emit(place, key) for each place, with a key of 0 once there are no more.
  /// The keys are those of `list`, which every block has; or if its size is 0, those of `row`. Then
  /// visit(first, octet) is called too, once for each of the block's octets that `filter` leaves.
  /// It looks among the tokens that reach `guess` first. For the whole cluster.
  template <class AnyRow, class Visit, class Emit>
  void list(Wanted wanted, float guess, const Key* list, u32 size, AnyRow row, TileFilter filter,
            Visit visit, Emit emit) {
    const bool from_row = warp::uniform(size == 0);
    Key low = greater(wanted.low, key_of(guess, kLastIndex));
    u32 done = 0;
#pragma unroll 1
    for (bool visits = true;; visits = false) {
      const u32 count = min(wanted.count - done, kMost);
      start({count, low, wanted.high});
      if (from_row) {
        row.offer_each_octet(
            [&](u32 first, const auto& octet) {
              if (!take(octet, first)) return false;
              if (visits) visit(first, octet);
              return true;
            },
            [&] { trim(); }, filter);
      }
      if (count == 0) return;
      const u32 found = finish(list, size, from_row, [&](u32 i, Key key) { emit(done + i, key); });
      done += found;
      if (done == wanted.count || (found < count && warp::uniform(low == wanted.low))) break;
      if (found != 0) wanted.high = cluster::peer(last_, from_row ? 0 : cluster::rank()) - 1;
      if (found < count) low = wanted.low;
    }
#pragma unroll 1
    for (u32 place = done + threadIdx.x; cluster::rank() == 0 && place < wanted.count;
         place += kThreads)
      emit(place, 0);
  }

 private:
  static constexpr u32 kMost = 1024;
  static constexpr u32 kEach = 4;
  static constexpr u32 kCapacity = kEach * kThreads;

  /// A warp may append while the list is shorter than this.
  static constexpr u32 kRoom = kCapacity - warp::kLanes * Octet::kTokens;

  u32 size() const { return reserved_ < kRoom ? reserved_ : full_size_; }

  void start(Wanted wanted) {
    if (threadIdx.x == 0) {
      wanted_ = wanted;
      if (wanted.count == 0) wanted_.low = wanted.high + 1;
      reserved_ = 0;
    }
    __syncthreads();
  }

  /// Makes room for `own` keys of each lane, from `place` on. False if the list is full. For a
  /// whole warp, as is the next.
  bool reserve(u32 own, u32& place) {
    const u32 total = warp::sum(own);
    if (total == 0) return true;
    const u32 first = warp::uniform(warp::lane() == 0 ? atomicAdd(&reserved_, total) : 0);
    if (first >= kRoom) return false;
    if (warp::lane() == 0 && first + total >= kRoom) full_size_ = first + total;
    place = first + warp::inclusive_sum(own) - own;
    return true;
  }

  template <class AnyOctet>
  bool take(const AnyOctet& octet, u32 first) {
    const Boundary low = Boundary::at(wanted_.low);
    if (!__any_sync(warp::kAll, octet.max() >= low.value)) return true;
    u32 bits =
        kept_bits(octet, first, low) & ~kept_bits(octet, first, Boundary::at(wanted_.high + 1));
    u32 place = 0;
    if (!reserve(__popc(bits), place)) return false;
#pragma unroll 1
    for (u32 most = warp::max(u32(__popc(bits))); most != 0; --most, bits &= bits - 1) {
      if (bits != 0) keys_[place++] = key_of(octet.selected(bits & -bits), first + __ffs(bits) - 1);
    }
    return true;
  }

  /// Moves `start` past the keys that it has taken. False if the list is full. For a whole warp.
  bool take(const Key* keys, u32 size, u32& start) {
#pragma unroll 1
    for (; start < size; start += kThreads) {
      const Key key = start + warp::lane() < size ? keys[start + warp::lane()] : 0;
      const bool wanted = key >= wanted_.low && key <= wanted_.high;
      u32 place = 0;
      if (!reserve(wanted ? 1 : 0, place)) return false;
      if (wanted) keys_[place] = key;
    }
    return true;
  }

  /// A thread's share of the list, and then zeros.
  struct Own {
    Key keys[kEach];
    u32 places[kEach];  ///< Among those of their bin, in any order.
  };

  Own load_own(u32 size) const {
    Own own;
#pragma unroll
    for (u32 i = 0; i < kEach; ++i)
      own.keys[i] = i * kThreads + threadIdx.x < size ? keys_[i * kThreads + threadIdx.x] : 0;
    return own;
  }

  struct Places {
    u32 first;
    u32 end;
  };

  /// Counts the keys of `range` into its bins. Thread t gets the places that those of bin t have
  /// among them. For the whole block, when no thread reads `bins_`.
  Places count_bins(Own& own, KeyRange range) {
    bins_[threadIdx.x] = 0;
    __syncthreads();
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) {
      if (range.holds(own.keys[i]))
        own.places[i] = atomicAdd(&bins_[range.bin_of(own.keys[i])], 1U);
    }
    __syncthreads();
    const u32 count = bins_[threadIdx.x];
    const u32 first = block::scan(count, warp_totals_).before;
    return {first, first + count};
  }

  /// Raises the threshold until few more keys are left than are wanted. For the whole block, after
  /// a barrier. If it changes the list, it ends with one.
  void trim() {
    const u32 before = warp::uniform(size());
    const Wanted wanted = wanted_;
    const u32 enough = warp::uniform(wanted.count + wanted.count / 4 + 32);
    if (before <= enough) return;
    Own own = load_own(before);
    KeyRange range{wanted.low, wanted.high};  // It holds the last key that is wanted.
    u32 above = 0;
#pragma unroll 1
    for (u32 left = before; left > enough;) {
      const Places places = count_bins(own, range);
      if (above + places.first < wanted.count && above + places.end >= wanted.count) {
        last_bin_ = threadIdx.x;
        last_places_ = places;
      }
      __syncthreads();
      range = range.bin(last_bin_);
      left = warp::uniform(above + last_places_.end);
      above += last_places_.first;
    }
    start({wanted.count, range.low, wanted.high});
#pragma unroll
    for (const Key key : own.keys) {
      if (key >= range.low) keys_[atomicAdd(&reserved_, 1U)] = key;
    }
    __syncthreads();
  }

  /// Calls visit(key, rank) for each key. It groups them by bin, and compares the pairs of a bin.
  /// For the whole block, after a barrier.
  template <class Visit>
  void rank(Visit visit) {
    const u32 size = reserved_;
    const KeyRange range{wanted_.low, wanted_.high};
    Own own = load_own(size);
    bins_[threadIdx.x] = count_bins(own, range).first;
    if (threadIdx.x == 0) bins_[kThreads] = size;
    __syncthreads();
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) {
      if (own.keys[i] != 0) keys_[bins_[range.bin_of(own.keys[i])] + own.places[i]] = own.keys[i];
    }
    __syncthreads();
#pragma unroll 1
    for (u32 i = threadIdx.x; i < size; i += kThreads) {
      const Key key = keys_[i];
      const u32 bin = range.bin_of(key);
      u32 place = bins_[bin];
#pragma unroll 4
      for (u32 other = place; other < bins_[bin + 1]; ++other) place += keys_[other] > key ? 1 : 0;
      visit(key, place);
    }
  }

  /// Takes a whole list, and leaves its own short. For the whole block.
  void add(const Key* keys, u32 size) {
    u32 start = warp::index() * warp::kLanes;
    bool full = false;
#pragma unroll 1
    do {
      full = warp::uniform(__syncthreads_or(!take(keys, warp::uniform(size), start))) != 0;
      trim();
    } while (full);
    __syncthreads();  // Every thread has read the size.
  }

  /// Joins the lists, and emits the round's keys. Every block gets their number.
  template <class Emit>
  u32 finish(const Key* list, u32 list_size, bool from_row, Emit emit) {
    add(list, list_size);
    if (from_row) cluster::sync();
#pragma unroll 1
    for (u32 from = 1; from_row && cluster::rank() == 0 && from < cluster::size(); ++from)
      add(&cluster::peer(keys_[0], from), cluster::peer(reserved_, from));

    const u32 found = min(reserved_, wanted_.count);
    if (!from_row || cluster::rank() == 0) {
      rank([&](Key key, u32 i) {
        if (i < found && cluster::rank() == 0) emit(i, key);
        if (i + 1 == found) last_ = key;
      });
      if (threadIdx.x == 0) found_ = found;
    }
    from_row ? cluster::sync() : __syncthreads();
    return warp::uniform(cluster::peer(found_, from_row ? 0 : cluster::rank()));
  }

  alignas(16) Key keys_[kCapacity];
  u32 bins_[kThreads + 1];
  u32 warp_totals_[kWarps];
  u32 last_bin_;  ///< That holds a wanted key.
  Places last_places_;
  Wanted wanted_;
  Key last_;       ///< That the round has emitted.
  u32 found_;      ///< How many it has emitted.
  u32 reserved_;   ///< From kRoom up, the list is full.
  u32 full_size_;  ///< Its size then.
};

}  // namespace srt::report
