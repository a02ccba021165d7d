// After the draw: the chosen token's log-probability and rank, and the first n tokens with theirs.
//
// Only the tiles that can hold such a token are read again. Each warp keeps its first n, each block
// picks its own from those, and the first block picks the row's.
#pragma once

#include "report/described.cuh"

namespace srt::report {

/// LogprobWriter lists up to this many of the first tokens, and Leaders any more.
constexpr u32 kShortTop = warp::kLanes;

constexpr u32 kNoToken = ~0U;

/// A warp's first `count` keys, one in each lane, in order and then zeros.
class TopNSelector {
 public:
  /// Only keys from `threshold` up are wanted.
  TopNSelector(u32 count, Key threshold)
      : count_(count), threshold_(count == 0 ? key_of(infinity(), 0) : threshold) {}

  Key own() const { return warp::lane() < count_ ? own_ : 0; }
  Boundary wanted() const { return Boundary::at(threshold_); }

  /// Each lane adds a key, or 0.
  void add(Key key) {
#pragma unroll 1
    for (Key best = warp::max(key); best >= threshold_; best = warp::max(key)) {
      if (key == best) key = 0;
      const Key earlier = __shfl_up_sync(warp::kAll, own_, 1);
      if (best > own_) own_ = warp::lane() == 0 ? best : lesser(earlier, best);
      threshold_ = greater(threshold_, __shfl_sync(warp::kAll, own_, count_ - 1));
    }
  }

 private:
  u32 count_;
  Key threshold_;
  Key own_ = 0;
};

namespace detail {

/// The lanes' maxima are of distinct tiles, so at least `count` tokens reach the count-th of them.
inline float threshold_of_first(float lane_max, u32 count) {
  u32 own = (ordinal_of(lane_max) & ~31U) | warp::lane();  // Rounded down, and distinct.
  u32 best = 0;
#pragma unroll 1
  for (u32 i = 0; i < count; ++i) {
    best = warp::max(own);
    if (own == best) own = 0;
  }
  return at_least(value_of_ordinal(best & ~31U), -kLargestFloat);
}

template <class Octet>
u32 count_from(const Fragment<Octet>& fragment, float least) {
  float counts[2] = {};
#pragma unroll
  for (u32 i = 0; i < fragment.kTokens; ++i)
    counts[i % 2] += ptx::one_if_at_least(fragment[i], least);
  return __float2uint_rz(counts[0] + counts[1]);
}

}  // namespace detail

/// A key of 0 leaves the place unused.
inline void write_top(const ReportParams& params, u32 output, u32 place, Key key,
                      Distribution<Weigher> distribution) {
  params.write_top(output, place, key != 0 ? i64{index_of(key)} : -1,
                   key != 0 ? distribution.log_probability(value_of(key)) : -infinity());
}

/// The token whose logprob and rank are wanted.
struct Chosen {
  u32 token;   ///< kNoToken for none.
  bool empty;  ///< The row had nothing to choose.
};

/// Lives in shared memory, and clears itself.
class LogprobWriter {
 public:
  /// `row` is the one that is described. Processed logprobs are of drawn_from(), which keeps
  /// `kept`. Their entropy is left at 0. For the whole cluster.
  template <class AnyRow, class DrawnFrom>
  Description write(const ReportParams& params, u32 output, AnyRow row, RowSums sums, Chosen chosen,
                    const Kept& kept, DrawnFrom drawn_from) {
    const u32 count = params.logprobs.top_count <= kShortTop ? params.logprobs.top_count : 0;
    const u32 token = chosen.token == kNoToken ? 0 : chosen.token;
    const Key last = kUncut ? last_key() : kept.last;
    row.cover(token / kTileTokens);
    const float value = row.at(token);
    const bool possible =
        chosen.token != kNoToken && !chosen.empty && Boundary::at(last).keeps(value, token);
    clear();
#pragma unroll 1
    for (u32 tile = threadIdx.x; tile < kTiles; tile += kThreads)
      all_tiles_[tile] = of_tile(sums.tiles, tile);
    __syncthreads();

    const float lane_max = lane_max_of([&](u32 tile) { return all_tiles_[tile]; });
    const Weigher whole{InverseTemperature::of(sums.temperature), warp_max(lane_max)};
    // The maximum of a tile may be a token that the chain dropped.
    const Key threshold =
        row.lacks_head() ? last : key_of(detail::threshold_of_first(lane_max, count), kLastIndex);
    if (kUncut && warp::index() == kWarps - 1) sum_masses(whole);
    if (kUncut && Config::kEntropy && params.logprobs.needs_entropy && warp::index() == kWarps - 2)
      sum_moments(whole, sums.moments);
    const Key ranked = possible && params.logprobs.rank != nullptr
                           ? rank_key(params, value, token, last)
                           : key_of(infinity(), 0);
    rank_own_tiles(row, sums.tiles, Boundary::at(ranked),
                   TopNSelector(count, kUncut ? threshold : greater(threshold, last)));
    cluster::sync();

    const bool finite = whole.max < infinity();
    const u64 mass = finite ? mass_ : cluster::total(infinite_) * static_cast<u64>(kFullWeight);
    const auto distribution =
        kUncut ? Distribution<Weigher>(whole, sums.temperature, {last, mass}) : drawn_from();
    if (cluster::rank() == 0) {
      const u32 rank = warp::index() == kWarps - 1 ? cluster::total(ahead_) : 0;
      write_first(params, output, count, distribution);
      if (threadIdx.x == kThreads - 1 && possible) {
        params.write_chosen(output, distribution.log_probability(value), rank);
      } else if (threadIdx.x == kThreads - 1 && chosen.token != kNoToken) {
        params.write_without_token(output, token);
      }
    }
    const bool has_entropy = kUncut && Config::kEntropy && params.logprobs.needs_entropy;
    return {distribution, whole.max, has_entropy ? distribution.entropy(finite ? moment_ : 0) : 0};
  }

 private:
  void clear() {
    if (threadIdx.x < kShortTop) first_keys_[threadIdx.x] = 0;
    if (threadIdx.x == 0) finalist_count_ = ahead_ = infinite_ = 0;
  }

  /// For the first block, once each has picked its own.
  void write_first(const ReportParams& params, u32 output, u32 count,
                   Distribution<Weigher> distribution) {
    // A place that no token fills gets a key of its own, below every token's.
    const u32 size = count * cluster::size();
    if (threadIdx.x < size) {
      const Key key = cluster::peer(first_keys_[threadIdx.x >> cluster::shift()],
                                    threadIdx.x & (cluster::size() - 1));
      finalists_[threadIdx.x] = key == 0 ? threadIdx.x : key;
    }
    __syncthreads();
    rank_finalists(size, [&](Key key, u32 place) {
      if (place < count) write_top(params, output, place, key >= kThreads ? key : 0, distribution);
    });
  }

  template <class Visit>
  void rank_finalists(u32 size, Visit visit) const {
    all_pairs::rank<kThreads, all_pairs::Padding::none>(finalists_, size, visit);
  }

  /// For one warp, as is the next.
  void sum_masses(Weigher weigher) {
    u64 mass = 0;
#pragma unroll 5
    for (u32 tile = warp::lane(); tile < kTiles; tile += warp::kLanes)
      mass += weigher.mass(all_tiles_[tile]);
    mass = warp::sum(mass);
    if (warp::lane() == 0) mass_ = mass;
  }

  void sum_moments(Weigher weigher, const float* moments) {
    u64 moment = 0;
#pragma unroll 5
    for (u32 tile = warp::lane(); tile < kTiles; tile += warp::kLanes)
      moment += weigher.moment(all_tiles_[tile], of_tile(moments, tile));
    moment = warp::sum(moment);
    if (warp::lane() == 0) moment_ = moment;
  }

  /// Finds this block's first keys, and counts its tokens up to `chosen`. A barrier must follow.
  template <class AnyRow>
  void rank_own_tiles(AnyRow row, const TileSummary* tiles, Boundary chosen,
                      TopNSelector selector) {
    u32 ahead = 0;
    u32 infinite = 0;
    const auto reaches = [&](u32 slot, Boundary boundary) {
      return boundary.keeps(tiles[slot].max, tile_in(slot) * kTileTokens);
    };
    const auto may_lead = [&](u32 slot) {
      return reaches(slot, selector.wanted()) || tiles[slot].max == infinity();
    };
    const auto matters = [&](u32 slot) { return reaches(slot, chosen) || may_lead(slot); };
    const u32 own_slot = warp::lane() * kWarps + warp::index();
    u32 to_prefetch = __ballot_sync(warp::kAll, tile_in(own_slot) < kTiles && matters(own_slot));
#pragma unroll 1
    while ((to_prefetch &= to_prefetch - 1) != 0)
      row.prefetch(tile_in((__ffs(to_prefetch) - 1) * kWarps + warp::index()));

    row.for_each_slot([&](u32 slot, u32 tile) {
      if (!warp::uniform(matters(slot))) return;
      if constexpr (!AnyRow::kPrepared) {
        if (warp::uniform(!row.lacks_head() && !may_lead(slot) &&
                          tile != chosen.index / kTileTokens)) {
          // The chosen token's equals are all before it, or all after.
          const bool before = tile < chosen.index / kTileTokens;
          ahead += detail::count_from(
              row.load_tile(tile).stored,
              before ? chosen.value : value_of_ordinal(ordinal_of(chosen.value) + 1));
          return;
        }
      }
      row.for_each_octet_of(tile, [&](u32 first, const auto& octet) {
        const float largest = octet.max();
        if (largest >= chosen.value) ahead += __popc(kept_bits(octet, first, chosen));
        if (largest == infinity())
          infinite += __popc(kept_bits(octet, first, {infinity(), kLastIndex}));
        const Boundary wanted = selector.wanted();
        u32 bits = largest >= wanted.value ? kept_bits(octet, first, wanted) : 0;
#pragma unroll 1
        for (; __any_sync(warp::kAll, bits != 0); bits &= bits - 1) {
          const u32 token = first + __ffs(bits) - 1;
          selector.add(bits == 0 ? 0 : key_of(octet.selected(bits & -bits), token));
        }
      });
    });
    if (ahead != 0) atomicAdd(&ahead_, ahead);
    if (infinite != 0) atomicAdd(&infinite_, infinite);
    if (selector.own() != 0) finalists_[atomicAdd(&finalist_count_, 1U)] = selector.own();
    __syncthreads();
    rank_finalists(finalist_count_, [&](Key key, u32 place) {
      if (place < kShortTop) first_keys_[place] = key;
    });
  }

  TileSummary all_tiles_[kMode == Logprobs::none ? 1 : kTiles];  ///< The whole row's.
  alignas(16) Key finalists_[kThreads];  ///< From each warp, and then from each block.
  Key first_keys_[kShortTop];            ///< This block's, in order, and then zeros.
  u64 mass_;
  u64 moment_;
  u32 finalist_count_;
  u32 ahead_;     ///< This block's tokens from the first to the chosen one.
  u32 infinite_;  ///< Its tokens at +inf.
};

}  // namespace srt::report
