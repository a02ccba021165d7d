// The one read of a long row, which lists the scores that reach a threshold.
#pragma once

#include "topk/masks.cuh"

namespace srt::topk {

/// A candidate in a block's list, which is in the order of their indices.
struct alignas(8) Slot {
  u32 word;  ///< The aligned word of memory that holds the score.
  u32 token;

  u32 bits() const { return word >> token % kWordElements * 16; }
  float value() const { return unpack(bits(), 0); }
};

/// This block's tiles of a window, read a round ahead of their use.
class Collector {
 public:
  /// Lives in shared memory.
  struct Storage {
    u32 warp_totals[2][kWarps];
    u32 size;  ///< For the other blocks: this one's candidates, with those that did not fit.
    cluster::Twins<u32> sizes;
  };

  Collector(const Window& window, Team team) : window_(window), tiles_(window.own_tiles(team)) {}

  /// Starts the first round on its way to L2. Any more would be slower.
  void prefetch() const {
    const u32 offset = warp::lane() * 128 / kElementBytes;
    if (const u32 own = warp::index(); own < tiles_.length && offset < kTileTokens)
      window_.prefetch((tiles_.start + own) * kTileTokens + offset);
  }

  /// Lists the scores that reach `threshold`, and returns how many there are. If that is more than
  /// kCandidates, the list is of no use. A barrier must come before it is read.
  u32 collect(Storage& storage, Slot* slots, Key threshold) const {
    TileFragment fragment{};
    const auto load = [&](u32 own) {
      fragment = own < tiles_.length ? window_.tile(tiles_.start + own) : TileFragment{};
    };
    load(warp::index());
    const ThresholdFilter filter(window_, threshold);
    u32 size = 0;
#pragma unroll 1
    for (u32 round = 0; round * kWarps < tiles_.length; ++round) {
      const u32 own = round * kWarps + warp::index();
      const u32 tile = tiles_.start + own;
      const u32 passing = own < tiles_.length ? filter.passing(fragment, tile) : 0;
      load(own + kWarps);
      const u32 mask = in_token_order(passing);
      const block::Sums<u32> sums = block::scan(__popc(mask), storage.warp_totals[round % 2]);
      if (size + sums.total <= kCandidates) {
        append(slots, tile * kTileTokens + warp::lane() * TileFragment::kTokens, mask,
               size + sums.before);
      }
      size += sums.total;
    }
    ptx::wait_for_copies();
    return size;
  }

 private:
  /// Lists the tokens of `mask`, counted from `first`. Their scores follow from the cache, which
  /// costs less than picking them out of registers. A 16-bit score comes in its aligned word,
  /// whose other half may lie just before the window, and is dropped.
  void append(Slot* slots, u32 first, u32 mask, u32 first_slot) const {
    for_each_bit(mask, first_slot, [&](u32 bit, u32 slot) {
      const u32 token = first + bit;
      const u32 before = token % kWordElements;
      slots[slot].token = token;
      ptx::copy_word_async(&slots[slot].word, window_.address(token - before),
                           (before + 1) * kElementBytes);
    });
  }

  const Window& window_;
  Span tiles_;
};

}  // namespace srt::topk
