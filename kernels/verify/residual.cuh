// After a rejection: a draw from the positive part of the target's distribution less the draft's.
#pragma once

#include "sample/choose.cuh"

namespace srt {

using DraftRow = BasicRow<Config::kDraftDtype, Config::kDraft, false>;
using DraftWeigher = WeigherOf<Config::kDraft>;

/// For the whole cluster.
class Residual {
 public:
  static constexpr u32 kNone = ~0U;

  /// Unless it is kNone, `certain` takes the place of q, as a token of probability 1.
  Residual(Row target, Distribution<Weigher> p, DraftRow draft, Distribution<DraftWeigher> q,
           u32 certain)
      : target_(target), p_(p), draft_(draft), q_(q), certain_(certain) {}

  /// A tile by its mass, then a token of that tile by its weight. kNone if none has any.
  u32 draw(Bits128 random) const {
    cluster::sync();  // No block still reads the draft's tiles, or an earlier residual's.
    const bool listed = shared().listed != 0;
    if (listed) {
      sum_candidates();
    } else {
      sum_tiles();
    }
    const u64* masses = shared().residual_masses;
    u64 total = 0;
    const u32 tile =
        block::pick<kTiles>([&](u32 i) { return listed ? masses[i] : cluster::of_tile(masses, i); },
                            [&](u64 mass) { return point_in(total = mass, random.low); })
            .item;
    if (total == 0) return kNone;
    const u32 start = tile * kTileTokens;
    target_.cover(tile);
    return start + block::pick<kTileTokens>(
                       [&](u32 i) {
                         return weight(target_.at(start + i), draft_.at(start + i), start + i);
                       },
                       [&](u64 mass) { return point_in(mass, random.high); })
                       .item;
  }

 private:
  u64 weight(float target, float draft, u32 token) const {
    const float q = certain_ == kNone   ? q_.probability(draft, token)
                    : token == certain_ ? kLargestFloat
                                        : 0;
    return residual_weight(p_.probability(target, token), q);
  }

  /// Every block has the whole list, so it sums every tile.
  void sum_candidates() const {
    Storage& s = shared();
#pragma unroll 1
    for (u32 tile = threadIdx.x; tile < kTiles; tile += kThreads) s.residual_masses[tile] = 0;
    __syncthreads();
#pragma unroll 1
    for (u32 i = threadIdx.x; i < s.listed; i += kThreads) {
      const Key key = s.candidates[i];
      if (key < s.kept.last) continue;
      const u32 token = index_of(key);
      const u64 own = weight(value_of(key), draft_.at(token), token);
      if (own != 0) atomicAdd(&s.residual_masses[token / kTileTokens], own);
    }
    __syncthreads();
  }

  void sum_tiles() const {
    target_.for_each_slot([&](u32 slot, u32 tile) {
      u64 mass = 0;
      if (warp::uniform(shared().tiles[slot].top) >= p_.last().value) {
        draft_.prefetch(tile);
        Row::for_each_octet_of(
            tile, target_.load_tile(tile), [&](u32 first, const Row::Octet& octet) {
              if (octet.top() < p_.last().value) return;
              const DraftRow::Octet drafted = DraftRow::values(draft_.load_octet(first), first);
#pragma unroll
              for (u32 i = 0; i < 8; ++i) mass += weight(octet[i], drafted[i], first + i);
            });
      }
      mass = warp::sum(mass);
      if (warp::lane() == 0) shared().residual_masses[slot] = mass;
    });
    cluster::sync();
  }

  Row target_;
  Distribution<Weigher> p_;
  DraftRow draft_;
  Distribution<DraftWeigher> q_;
  u32 certain_;
};

}  // namespace srt
