// After a rejection: a draw from the positive part of the target's distribution less the draft's.
#pragma once

#include "core/verdict.hpp"
#include "sampler/storage.cuh"

namespace srt::verify {

using namespace sampler;

using DraftRow = BasicRow<DraftSource, Config::kDraft, false>;
using DraftWeigher = WeigherOf<Config::kDraft>;

/// For the whole cluster.
class Residual {
 public:
  static constexpr u32 kNone = ~0U;

  struct Drawn {
    u32 token;  ///< kNone if there is no mass.
    u64 mass;
  };

  /// `masses` has room for every tile, in shared memory, and `cut` is as the sampler left it for
  /// the target. Unless it is kNone, `certain` takes the place of q, as a token of probability 1.
  /// Block verification multiplies p by `scale`.
  Residual(u64* masses, RowStorage& cut, Row target, Distribution<Weigher> p, DraftRow draft,
           Distribution<DraftWeigher> q, u32 certain, float scale)
      : masses_(masses),
        cut_(cut),
        target_(target),
        p_(p),
        draft_(draft),
        q_(q),
        certain_(certain),
        scale_(scale) {}

  /// A tile by its mass, then a token of that tile by its weight.
  Drawn draw(Bits128 random) const {
    cluster::sync();  // No block still reads what `masses_` held.
    const bool listed = cut_.listed != 0;
    if (listed) {
      sum_candidates();
    } else {
      sum_tiles();
    }
    u64 total = 0;
    const Pick tile =
        cut_.sums.pick<kTiles>([&](u32 i) { return listed ? masses_[i] : of_tile(masses_, i); },
                               [&](u64 mass) { return point_in(total = mass, random.low); });
    if (total == 0) return {kNone, 0};
    const u32 start = tile.item * kTileTokens;
    target_.cover(tile.item);
    const Pick token = cut_.sums.pick<kTileTokens>(
        [&](u32 i) { return weight(target_.at(start + i), draft_.at(start + i), start + i); },
        [&](u64 mass) { return point_in(mass, random.high); });
    return {start + token.item, total};
  }

 private:
  u64 weight(float target, float draft, u32 token) const {
    const float q = certain_ == kNone   ? q_.probability(draft, token)
                    : token == certain_ ? kLargestFloat
                                        : 0;
    return residual_weight(scale_ * p_.probability(target, token), q);
  }

  /// Every block has the whole list, so it sums every tile.
  void sum_candidates() const {
#pragma unroll 1
    for (u32 tile = threadIdx.x; tile < kTiles; tile += kThreads) masses_[tile] = 0;
    __syncthreads();
#pragma unroll 1
    for (u32 i = threadIdx.x; i < cut_.listed; i += kThreads) {
      const Key key = cut_.candidates.keys()[i];
      if (!cut_.keeps(key)) continue;
      const u32 token = index_of(key);
      const u64 own = weight(value_of(key), draft_.at(token), token);
      if (own != 0) atomicAdd(&masses_[token / kTileTokens], own);
    }
    __syncthreads();
  }

  /// Each block sums its own tiles, by slot.
  void sum_tiles() const {
    const auto has_kept = [&](u32 slot) { return cut_.tiles[slot].max >= p_.last().value; };
#pragma unroll 1
    for (u32 slot = warp::index(); tile_in(slot) < kTiles; slot += kWarps) {
      if (has_kept(slot)) draft_.prefetch(tile_in(slot));
    }
    target_.for_each_slot([&](u32 slot, u32 tile) {
      u64 mass = 0;
      if (warp::uniform(has_kept(slot))) {
        target_.for_each_octet_of(tile, [&](u32 first, const Row::Octet& octet) {
          if (octet.max() < p_.last().value) return;
          const DraftRow::Octet drafted = draft_.values(draft_.load_octet(first), first);
          u32 kept = 0;
#pragma unroll
          for (u32 i = 0; i < 8; ++i) kept |= octet[i] >= p_.last().value ? 1U << i : 0;
#pragma unroll 1
          for (; kept != 0; kept &= kept - 1) {
            const u32 bit = kept & -kept;
            mass += weight(octet.selected(bit), drafted.selected(bit), first + __ffs(bit) - 1);
          }
        });
      }
      mass = warp::sum(mass);
      if (warp::lane() == 0) masses_[slot] = mass;
    });
    cluster::sync();
  }

  u64* masses_;
  RowStorage& cut_;
  Row target_;
  Distribution<Weigher> p_;
  DraftRow draft_;
  Distribution<DraftWeigher> q_;
  u32 certain_;
  float scale_;
};

}  // namespace srt::verify
