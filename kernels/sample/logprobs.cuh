// After the draw: the chosen token's log-probability and rank, and the first n tokens with theirs.
//
// Only the tiles that can hold such a token are read again. Each warp keeps its first n, each block
// picks its own from those, and the first block picks the row's.
#pragma once

#include "sample/choose.cuh"

namespace srt {
namespace detail {

/// A warp's first `count` keys, one in each lane, in order and then zeros.
class Leaders {
 public:
  /// Only keys from `floor` up are wanted.
  Leaders(u32 count, Key floor)
      : count_(count), floor_(count == 0 ? key_of(infinity(), 0) : floor) {}

  Key own() const { return warp::lane() < count_ ? own_ : 0; }
  Boundary wanted() const { return Boundary::at(floor_); }

  /// Each lane offers a key, or 0.
  void offer(Key key) {
#pragma unroll 1
    for (Key best = warp::max(key); best >= floor_; best = warp::max(key)) {
      if (key == best) key = 0;
      const Key earlier = __shfl_up_sync(warp::kAll, own_, 1);
      if (best > own_) own_ = warp::lane() == 0 ? best : lesser(earlier, best);
      floor_ = greater(floor_, __shfl_sync(warp::kAll, own_, count_ - 1));
    }
  }

 private:
  u32 count_;
  Key floor_;
  Key own_ = 0;
};

/// The lanes' tops are of distinct tiles, so at least `count` tokens reach the count-th of them.
inline float floor_of_leaders(float lane_top, u32 count) {
  u32 own = (ordinal_of(lane_top) & ~31U) | warp::lane();  // Rounded down, and distinct.
  u32 best = 0;
#pragma unroll 1
  for (u32 i = 0; i < count; ++i) {
    best = warp::max(own);
    if (own == best) own = 0;
  }
  return at_least(value_of_ordinal(best & ~31U), -kLargestFloat);
}

template <class Octet>
u32 kept_bits(const Octet& octet, u32 first, Boundary boundary) {
  u32 bits = 0;
#pragma unroll
  for (u32 i = 0; i < Octet::kTokens; ++i)
    bits |= boundary.keeps(octet[i], first + i) ? 1U << i : 0;
  return bits;
}

template <class Octet>
u32 count_from(const Share<Octet>& share, float least) {
  float counts[2] = {};
#pragma unroll
  for (u32 i = 0; i < share.kTokens; ++i) counts[i % 2] += ptx::one_if_at_least(share[i], least);
  return __float2uint_rz(counts[0] + counts[1]);
}

/// Where offers[index] comes among the first `size`. Equal ones, which are zeros, keep their order.
inline u32 place_of(u32 index, u32 size) {
  const Key own = shared().offers[index];
  u32 place = 0;
#pragma unroll 4
  for (u32 i = 0; i < size; ++i)
    place += block::is_above(shared().offers[i] + (i < index ? 1 : 0), own);
  return place;
}

/// Fills shared().standings, which are cleared, from this block's tiles. A barrier must follow.
template <class AnyRow>
void stand(AnyRow row, const TileSummary* tiles, Boundary chosen, Leaders leaders) {
  Standings& standings = shared().standings;
  u32 ahead = 0;
  u32 infinite = 0;
  const auto reaches = [&](u32 slot, Boundary boundary) {
    return boundary.keeps(tiles[slot].top, cluster::tile_in(slot) * kTileTokens);
  };
  const auto may_lead = [&](u32 slot) {
    return reaches(slot, leaders.wanted()) || tiles[slot].top == infinity();
  };
  const auto matters = [&](u32 slot) { return reaches(slot, chosen) || may_lead(slot); };
  const u32 own_slot = warp::lane() * kWarps + warp::index();
  u32 ahead_of_use =
      __ballot_sync(warp::kAll, cluster::tile_in(own_slot) < kTiles && matters(own_slot));
#pragma unroll 1
  while ((ahead_of_use &= ahead_of_use - 1) != 0)
    row.prefetch(cluster::tile_in((__ffs(ahead_of_use) - 1) * kWarps + warp::index()));

  row.for_each_slot([&](u32 slot, u32 tile) {
    if (!warp::uniform(matters(slot))) return;
    if constexpr (!AnyRow::kMasked && !AnyRow::kEdited) {
      if (warp::uniform(!may_lead(slot) && tile != chosen.index / kTileTokens)) {
        // The chosen token's equals are all before it, or all after.
        const bool before = tile < chosen.index / kTileTokens;
        ahead += count_from(row.load_tile(tile).stored,
                            before ? chosen.value : value_of_ordinal(ordinal_of(chosen.value) + 1));
        return;
      }
    }
    row.for_each_octet_of(tile, row.load_tile(tile), [&](u32 first, const auto& octet) {
      const float own_top = octet.top();
      if (own_top >= chosen.value) ahead += __popc(kept_bits(octet, first, chosen));
      if (own_top == infinity())
        infinite += __popc(kept_bits(octet, first, {infinity(), kLastIndex}));
      const Boundary wanted = leaders.wanted();
      u32 bits = own_top >= wanted.value ? kept_bits(octet, first, wanted) : 0;
#pragma unroll 1
      for (; __any_sync(warp::kAll, bits != 0); bits &= bits - 1) {
        const u32 token = first + __ffs(bits) - 1;
        leaders.offer(bits == 0 ? 0 : key_of(octet.selected(bits & -bits), token));
      }
    });
  });
  if (ahead != 0) atomicAdd(&standings.ahead, ahead);
  if (infinite != 0) atomicAdd(&standings.infinite, infinite);
  if (leaders.own() != 0) shared().offers[atomicAdd(&standings.offered, 1U)] = leaders.own();
  __syncthreads();
  if (threadIdx.x < standings.offered) {
    const u32 place = place_of(threadIdx.x, standings.offered);
    if (place < kMostTopLogprobs) standings.best[place] = shared().offers[threadIdx.x];
  }
}

/// For one warp, from the summaries in `all_tiles`.
inline void sum_raw_row(float top) {
  const Weigher weigher{rate_of(1), top};
  u64 mass = 0;
#pragma unroll 5
  for (u32 tile = warp::lane(); tile < kTiles; tile += warp::kLanes)
    mass += weigher.mass(shared().all_tiles[tile]);
  mass = warp::sum(mass);
  if (warp::lane() == 0) shared().standings.raw_mass = mass;
}

inline u32 cluster_total(const u32& own) {
  return warp::sum(warp::lane() < cluster::size() ? cluster::peer(own, warp::lane()) : 0);
}

}  // namespace detail

/// `tiles` has the tops of `row`, and for raw logprobs its sums. `drawn_top` is the largest value
/// of the row that `token` was drawn from. For the whole cluster.
template <class AnyRow>
void write_logprobs(const SampleParams& params, u32 output, AnyRow row, const TileSummary* tiles,
                    u32 token, float drawn_top) {
  constexpr bool kRaw = Config::kLogprobs == Logprobs::raw;
  if (!params.logprobs.wanted()) return;
  Storage& s = shared();
  const u32 count = params.logprobs.top_count;
  const bool empty = drawn_top == -infinity();
  row.cover(token / kTileTokens);
  const float value = empty ? infinity() : row.at(token);
  if (threadIdx.x < kMostTopLogprobs) s.standings.best[threadIdx.x] = 0;
  if (threadIdx.x == 0) s.standings.offered = s.standings.ahead = s.standings.infinite = 0;

#pragma unroll 1
  for (u32 tile = threadIdx.x; tile < kTiles; tile += kThreads)
    s.all_tiles[tile] = cluster::of_tile(tiles, tile);
  __syncthreads();

  const float lane_top = lane_top_of([&](u32 tile) { return s.all_tiles[tile]; });
  const Weigher raw{rate_of(1), warp_top(lane_top)};
  const Key floor = key_of(detail::floor_of_leaders(lane_top, count), kLastIndex);
  if (kRaw && cluster::rank() == 0 && warp::index() == kWarps - 1) detail::sum_raw_row(raw.top);
  detail::stand(row, tiles, {value, token},
                detail::Leaders(count, kRaw ? floor : greater(floor, s.kept.last)));
  cluster::sync();
  if (cluster::rank() != 0) return;

  const u32 offers = count * cluster::size();
  if (threadIdx.x < offers) {
    s.offers[threadIdx.x] = cluster::peer(s.standings.best[threadIdx.x >> cluster::shift()],
                                          threadIdx.x & (cluster::size() - 1));
  }
  const u32 rank = detail::cluster_total(s.standings.ahead);
  const u64 mass = raw.top == infinity()
                       ? detail::cluster_total(s.standings.infinite) * static_cast<u64>(kFullWeight)
                       : s.standings.raw_mass;
  const auto distribution =
      kRaw ? Distribution<Weigher>(raw, 1, {last_key(), mass}) : drawn_from(drawn_top);
  __syncthreads();
  if (threadIdx.x < offers) {
    const Key key = s.offers[threadIdx.x];
    const u32 place = detail::place_of(threadIdx.x, offers);
    if (place < count) {
      params.write_top(output, place, key == 0 ? -1 : i64{index_of(key)},
                       key == 0 ? -infinity() : distribution.log_probability(value_of(key)));
    }
  } else if (threadIdx.x == kThreads - 1) {
    params.write_chosen(output, empty ? -infinity() : distribution.log_probability(value),
                        empty ? -1 : i64{rank});
  }
}

}  // namespace srt
