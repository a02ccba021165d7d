// Drawing with no ranking. A proposal is a draw from the whole row: a tile by its mass, then a
// token of that tile by its weight. With every filter off, the first proposal is the token. Under
// top-p, draw version 2 takes the first proposal that the cut keeps; see core/draw.hpp.
#pragma once

#include "core/draw.hpp"
#include "core/philox.hpp"
#include "sampler/scan.cuh"

namespace srt::sampler {

/// Lives in shared memory. The other blocks read it, and no barrier of the cluster need follow.
class Proposals {
 public:
  static constexpr u32 kNone = ~0U;

  void clear() {
    if (threadIdx.x < kProposals) keys_[threadIdx.x] = joined_ahead_[threadIdx.x] = 0;
  }

  /// For each attempt up to kProposals, which is the last.
  void set_random(u32 attempt, Bits128 random) { random_[attempt] = random; }

  /// The bits for a draw that is not a proposal. After `draw`, they are the last attempt's.
  Bits128 random() const { return random_[0]; }

  /// The first proposal that the request's top-p keeps, if it has one. kNone if there is none, or
  /// if one lies so near the cut that only `first_kept` can tell. For the whole cluster, once after
  /// each `clear`. A barrier must come before the next use of `groups`.
  u32 draw(Row row, const TileSummary* tiles, GroupMaxima& groups, BlockSums& sums,
           const Request& request, float row_max) {
    bool undecided = false;
#pragma unroll 1
    for (u32 first = 0; first < kProposals; first += kAtOnce) {
      const u64 mass = pick_tiles(first, tiles, sums, {request.top_p_inv_temp, row_max});
      const float& top_p = request.top_p;
      const Shares shares{{request.top_p_inv_temp, row_max},
                          __fdividef(kFullWeight, static_cast<float>(mass))};
      pick_tokens(first, top_p < 1 ? kAtOnce : 1, row, shares);
      if (first == 0 && threadIdx.x == 0) random_[0] = random_[kProposals];
      if (undecided) continue;

      // A token that outweighs all that top-p leaves out cannot be among it.
      if (warp::uniform(top_p == 1 || shares.of(bars_[0].with_equals) > 1 - top_p + kTileError))
        return index_of(keys_[first]);
      const float ahead = share_ahead(first, row, groups, shares);
      const u32 not_cut = __ballot_sync(warp::kAll, ahead <= top_p + kSumError);
      const u32 kept = __ballot_sync(warp::kAll, ahead < top_p - kSumError);
      if ((kept & not_cut & -not_cut) != 0) return index_of(keys_[first + __ffs(not_cut) - 1]);
      undecided = not_cut != 0;
    }
    return kNone;
  }

  /// The first proposal that is at or ahead of `last`, or kNone. For a whole warp.
  u32 first_kept(Key last) const {
    const u32 kept = __ballot_sync(warp::kAll, keys_[warp::lane() % kProposals] >= last);
    return kept == 0 ? kNone : index_of(keys_[__ffs(kept) - 1]);
  }

 private:
  /// A team of threads makes each proposal, and each thread takes an octet of its tile.
  static constexpr u32 kTeamThreads = kTileTokens / Octet::kTokens;
  static constexpr u32 kTeamWarps = kTeamThreads / warp::kLanes;
  static constexpr u32 kAtOnce = kThreads / kTeamThreads;

  /// As shares of the row's mass: how far its sum by tiles may be from its sum by tokens, and how
  /// far `share_ahead` may be from the sum of integer weights. The second term of that covers a
  /// rounding for each of a thread's octets, and the truncation of each weight.
  static constexpr float kTileError = 0x1p-14F;
  static constexpr float kSumError = 0x1p-17F + kVocab * 0x1p-35F;

  static constexpr float kWholeShare = 0x1p31F;  ///< In `ahead_`.

  /// Shares of the row's mass, by the hardware's exponential.
  struct Shares {
    BasicWeigher<Exp2<false>, FixedInput<Config::kInput>> weigher;
    float of_max;

    float of(float x) const { return weigher.ratio(x) * of_max; }
    u32 fixed(float ratios) const { return __float2uint_rn(ratios * of_max * kWholeShare); }
  };

  struct Found {
    u32 place;
    float value;
  };

  struct PickedTile {
    u32 tile;
    float max;
  };

  /// Tells which tokens rank ahead of a proposal, apart from those of its own octet.
  struct alignas(16) Bar {
    float with_equals;
    float without_equals;
    u32 equals_end;  ///< Equal values count in the octets before this token.

    float least(u32 start) const {
      const Bar bar = *this;
      return start < bar.equals_end ? bar.with_equals : bar.without_equals;
    }
  };

  /// For the proposals from `first` on. Returns the row's mass.
  u64 pick_tiles(u32 first, const TileSummary* tiles, BlockSums& sums, Weigher weigher) {
    constexpr u32 kEach = divide_up(kTiles, kThreads);
    const u32 first_tile = threadIdx.x * kEach;
    float maxima[kEach] = {};
    u64 running[kEach];
    u64 own = 0;
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) {
      if (first_tile + i < kTiles) {
        const TileSummary summary = of_tile(tiles, first_tile + i);
        maxima[i] = summary.max;
        own += weigher.mass(summary);
      }
      running[i] = own;
    }
    const block::Sums<u64> all = sums.scan_masses<divide_up(kTiles, kEach)>(own);
    if (own != 0) {
#pragma unroll
      for (u32 team = 0; team < kAtOnce; ++team) {
        const u64 point = point_in(all.total, random_[first + team].low) - all.before;
        const Found found = find(running, maxima, point);
        if (point - 1 < own) tiles_[team] = {first_tile + found.place, found.value};
      }
    }
    __syncthreads();
    return all.total;
  }

  /// For `count` proposals from `first` on.
  void pick_tokens(u32 first, u32 count, Row row, Shares shares) {
    const u32 team = warp::index() / kTeamWarps;
    const u32 start = tiles_[team].tile * kTileTokens + threadIdx.x % kTeamThreads * Octet::kTokens;
    const Weigher within{shares.weigher.inv_temp, tiles_[team].max};
    const u64 random = random_[first + team].high;
    decltype(row.positive_values({}, 0)) octet{};
#pragma unroll 1
    for (u32 turn = 0; turn < (Row::kWindowed ? count : 1); ++turn) {
      row.cover(tiles_[turn].tile);
      if (Row::kWindowed ? team == turn : team < count)
        octet = row.positive_values(row.load_octet(start), start);
    }
    u64 running[Octet::kTokens] = {};
    u64 own = 0;
    u64 before = 0;
    if (team < count) {
#pragma unroll
      for (u32 i = 0; i < Octet::kTokens; ++i) running[i] = own += within.weight(octet[i]);
      before = warp::inclusive_sum(own) - own;
      if (warp::lane() == warp::kLanes - 1) warp_masses_[threadIdx.x / warp::kLanes] = before + own;
    }
    __syncthreads();
    if (own != 0) {
      u64 total = 0;
#pragma unroll
      for (u32 i = 0; i < kTeamWarps; ++i) {
        const u64 mass = warp_masses_[team * kTeamWarps + i];
        total += mass;
        before += i < threadIdx.x / warp::kLanes % kTeamWarps ? mass : 0;
      }
      if (const u64 point = point_in(total, random) - before; point - 1 < own)
        record(first + team, octet, start, find(running, octet, point), shares);
    }
    __syncthreads();
  }

  /// The first item whose running mass reaches the point, or else the last.
  template <u32 kSize, class Values>
  static Found find(const u64 (&running)[kSize], const Values& values, u64 point) {
    Found found{0, values[0]};
#pragma unroll
    for (u32 i = 1; i < kSize; ++i) found = running[i - 1] < point ? Found{i, values[i]} : found;
    return found;
  }

  /// The share ahead of a proposal starts with its equals in its own octet.
  template <class AnyOctet>
  void record(u32 attempt, const AnyOctet& octet, u32 start, Found found, Shares shares) {
    constexpr bool kSplitsTies = Config::kTies != Ties::all;
    const auto [place, value] = found;
    float equals = 0;
#pragma unroll
    for (u32 i = 0; i + 1 < Octet::kTokens; ++i) equals += i < place && octet[i] == value ? 1 : 0;
    keys_[attempt] = key_of(value, start + place);
    bars_[attempt % kAtOnce] = {value, value_of_ordinal(ordinal_of(value) + 1),
                                kSplitsTies ? start : 0};
    ahead_[attempt] = kSplitsTies && cluster::rank() == 0 && equals != 0
                          ? shares.fixed(equals * shares.weigher.ratio(value))
                          : 0;
  }

  /// The share of the row that ranks ahead of proposal first + lane % kAtOnce. It may read only the
  /// groups that reach the first of them. A deeper proposal then gets too little, but no less than
  /// the first, and it matters only if the first is cut.
  float share_ahead(u32 first, Row row, GroupMaxima& groups, Shares shares) {
    float sums[kAtOnce] = {};
    groups.for_each_hot_octet(row, bars_[0].with_equals, [&](u32 start, const auto& octet) {
      float ratios[Octet::kTokens];
#pragma unroll
      for (u32 j = 0; j < Octet::kTokens; ++j) ratios[j] = shares.weigher.ratio(octet[j]);
#pragma unroll
      for (u32 i = 0; i < kAtOnce; ++i) {
        const float least = bars_[i].least(start);
        float sum = 0;
#pragma unroll
        for (u32 j = 0; j < Octet::kTokens; ++j)
          sum = fused(ptx::one_if_at_least(octet[j], least), ratios[j], sum);
        sums[i] += sum;
      }
    });
    u32 own = 0;
#pragma unroll
    for (u32 i = 0; i < kAtOnce; ++i) {
      const u32 share = warp::sum(shares.fixed(sums[i]));
      own = warp::lane() == i ? share : own;
    }
    if (own != 0) atomicAdd(&ahead_[first + warp::lane()], own);
    cluster::sync();
    groups.clear();
    const u32 own_attempt = warp::lane() % kAtOnce;
    if (cluster::size() > 1) {
      if (threadIdx.x < cluster::size() * kAtOnce) {
        atomicAdd(&joined_ahead_[first + own_attempt],
                  cluster::peer(ahead_[first + own_attempt], threadIdx.x / kAtOnce));
      }
      __syncthreads();
    }
    const u32 ahead = (cluster::size() > 1 ? joined_ahead_ : ahead_)[first + own_attempt];
    return static_cast<float>(ahead) * (1 / kWholeShare);
  }

  Bits128 random_[kProposals + 1];
  Key keys_[kProposals];  ///< 0 for one that has not been made.
  u64 warp_masses_[kWarps];
  u32 ahead_[kProposals];         ///< This block's part of the share ahead of each.
  u32 joined_ahead_[kProposals];  ///< The sums of those parts.
  PickedTile tiles_[kAtOnce];
  Bar bars_[kAtOnce];
};

}  // namespace srt::sampler
