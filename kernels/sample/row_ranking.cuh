// For a row whose cut keeps more tokens than the list holds, and which is read again: a histogram
// of values finds the bin with the answer, and only that bin is gathered. For the whole cluster.
#pragma once

#include "sample/list_ranking.cuh"

namespace srt {

/// Bins of equal depth from `range.high` down. The last also takes what lies beyond `span`.
class ValueBins {
 public:
  ValueBins(ValueRange range, float span)
      : range_(range),
        boost_(span < 0x1p-64F ? 0x1p64F : 1.0F),
        scale_((kRowBins - 1) / (fminf(span, kLargestFloat) * boost_)) {}

  ValueRange range() const { return range_; }

  /// Never falls as the value does. With no span, the top gives NaN, which converts to bin 0.
  u32 bin_of(float value) const {
    return min(__float2uint_rz(depth_of(value, range_.high) * boost_ * scale_), kRowBins - 1);
  }

  /// The ordinal of the least value that lies in a bin before `end`. For a warp.
  u32 first_before(u32 end) const {
    return warp::search(ordinal_of(range_.low), ordinal_of(range_.high) + 1,
                        [&](u32 i) { return bin_of(value_of_ordinal(i)) < end; });
  }

 private:
  ValueRange range_;
  float boost_;  ///< Keeps the scale finite for a tiny span.
  float scale_;
};

namespace detail {

inline void build_row_bins(Row row, ValueBins bins, Weigher weigher) {
  RowHistogram histogram(shared().row_bins);
  __syncthreads();  // No thread still reads what this memory held.
  histogram.clear();
  // Octets that lie in one bin are added in runs, or equal and sorted rows would queue on an
  // address.
  u32 run_bin = 0;
  Tally run{0, 0};
  const ValueRange range = bins.range();
  row.for_each_octet(Direction::backwards, [&](u32 /*first*/, const Row::Octet& octet) {
    const float top = octet.top();
    const float bottom = octet.bottom_or_nan();
    if (top < range.low || bottom > range.high) return;
    const u32 bin = bins.bin_of(top);
    if (bottom >= range.low && top <= range.high && bin == bins.bin_of(bottom)) {
      if (bin != run_bin) {
        histogram.add(run_bin, run);
        run_bin = bin;
        run = {0, 0};
      }
      run.count += Octet::kTokens;
      if (top == bottom) {
        run.mass += Octet::kTokens * weigher.weight(top);
      } else {
#pragma unroll
        for (u32 i = 0; i < Octet::kTokens; ++i) run.mass += weigher.weight(octet[i]);
      }
      return;
    }
#pragma unroll
    for (u32 i = 0; i < Octet::kTokens; ++i) {
      const u32 own_bin = bins.bin_of(octet[i]);
      histogram.add(range.holds(octet[i]) ? own_bin : histogram.discarded(),
                    {1, weigher.weight(octet[i])});
    }
  });
  histogram.add(run_bin, run);
  histogram.accumulate();
}

/// The smallest range with the same tokens. Leaves their number in each tile in `tile_ties`.
inline ValueRange tighten(Row row, ValueRange range) {
  cluster::sync();  // No block still reads the candidates, or the previous results.
  if (threadIdx.x == 0) {
    shared().lowest_seen = ~0U;
    shared().highest_seen = 0;
  }
#pragma unroll 1
  for (u32 slot = threadIdx.x; slot < kTiles; slot += kThreads) shared().tile_ties[slot] = 0;
  __syncthreads();
  ValueRange seen{infinity(), -infinity()};
  row.for_each_octet(Direction::forwards, [&](u32 first, const Row::Octet& octet) {
    u32 count = 0;
#pragma unroll
    for (u32 i = 0; i < Octet::kTokens; ++i) {
      if (!range.holds(octet[i])) continue;
      seen = {fminf(seen.low, octet[i]), fmaxf(seen.high, octet[i])};
      ++count;
    }
    count = warp::sum(count);
    if (warp::lane() == 0)
      atomicAdd(&shared().tile_ties[cluster::slot_of(first / kTileTokens)], count);
  });
  const u32 low = warp::min(ordinal_of(seen.low));
  const u32 high = warp::max(ordinal_of(seen.high));
  if (warp::lane() == 0) {
    atomicMin(&shared().lowest_seen, low);
    atomicMax(&shared().highest_seen, high);
  }
  cluster::sync();
  const u32 from = warp::lane() & (cluster::size() - 1);
  return {value_of_ordinal(warp::min(cluster::peer(shared().lowest_seen, from))),
          value_of_ordinal(warp::max(cluster::peer(shared().highest_seen, from)))};
}

/// Answers among tokens that all hold `value`, which `tighten` has counted.
inline Prefix prefix_in_ties(Row row, float value, Weigher weigher, Limit limit) {
  const u64 weight = weigher.weight(value);
  const u64 by_mass = weight == 0 ? kAnyMass : (limit.mass - 1) / weight + 1;
  const u64 count = lesser<u64>(limit.count, by_mass);
  const block::Pick tile = block::pick<kTiles>(
      [](u32 i) { return cluster::of_tile(shared().tile_ties, i); }, [&](u64) { return count; });
  const u32 start = tile.item * kTileTokens;
  row.cover(tile.item);
  const block::Pick token =
      block::pick<kTileTokens>([&](u32 i) { return row.at(start + i) == value ? 1U : 0U; },
                               [&](u64) { return tile.offset; });
  return {End::reached, static_cast<u32>(count), count * weight, key_of(value, start + token.item)};
}

}  // namespace detail

/// Where the answer to a question lies.
struct Lead {
  Prefix passed;  ///< The tokens ahead of `values`; or with a count of 0, the answer itself.
  ValueRange values;
  u32 count;  ///< Of the tokens in `values`, which are among the candidates.
};

class RowRanking {
 public:
  /// Ranks the tokens from `floor` up to `top`, the row's largest value, and the rest if need be.
  RowRanking(Row row, float top, float floor) : row_(row), top_(top), floor_(floor) {}

  u32 candidates() const { return candidates_; }

  /// The next question is likely to be point_in(this answer's mass, `next`), unless that is 0. Its
  /// bin is then gathered in the same pass.
  Lead narrow(Limit limit, Rate rate, u64 next) {
    const Weigher weigher{rate, top_};
    const RowHistogram histogram(shared().row_bins);
    ValueRange range{};
    Tally before{0, 0};
    bool whole = true;  // Otherwise the histogram is of one bin of the last.
#pragma unroll 1
    while (true) {
      if (whole) range = {fmaxf(limit.floor, floor_), top_};
      // Weights are zero beyond this.
      const float weighty_span = whole ? 41 / rate.scale / rate.shrink : infinity();
      const ValueBins bins(range, fminf(depth_of(range.low, range.high), weighty_span));
      if (!whole || built_.change_to(range.low, rate)) {
        detail::build_row_bins(row_, bins, weigher);
        held_[0].bin = held_[1].bin = kNoBin;
      }
      if (whole && !histogram.total().reaches(limit)) {
        const Prefix all = unreached(histogram.total(), limit, floor_);
        if (all.end != End::unknown) return {all, {}, 0};
        floor_ = -kLargestFloat;
        continue;
      }
      const Bin bin = histogram.find(remainder(limit, before));
      before = before + bin.before;
      if (bin.index != held_[0].bin && bin.index != held_[1].bin) {
        const u64 mass = lesser(limit.mass, bin.before.mass + bin.own.mass);
        hold(bins, bin,
             whole && next != 0 ? histogram.find({kAnyCount, point_in(mass, next)}) : bin);
      }
      range = bin.index == held_[0].bin ? held_[0].values : held_[1].values;
      if (bin.own.count <= kCandidates)
        return {{End::reached, before.count, before.mass, 0}, range, bin.own.count};
      if (range.low == range.high) {
        const Prefix rest =
            detail::prefix_in_ties(row_, range.low, weigher, remainder(limit, before));
        return {after(before, rest), {}, 0};
      }
      whole = false;  // The ends of the range part, so each level holds fewer.
      built_.forget();
    }
  }

 private:
  static constexpr u32 kNoBin = ~0U;

  /// A bin whose tokens are among the candidates, or if they are too many, counted by `tighten`.
  struct Held {
    u32 bin = kNoBin;
    ValueRange values{};
  };

  /// Takes `also` too if both fit.
  void hold(ValueBins bins, Bin bin, Bin also) {
    const u32 other = bin.own.count + also.own.count <= kCandidates ? also.index : bin.index;
    u32* edges = shared().bin_edges;
    if (const u32 i = warp::index(); i < 4) {
      const u32 edge = bins.first_before((i < 2 ? bin.index : other) + 1 - i % 2) - i % 2;
      if (warp::lane() == 0) edges[i] = edge;
    }
    __syncthreads();
    held_[0] = {bin.index, {value_of_ordinal(edges[0]), value_of_ordinal(edges[1])}};
    held_[1] = {other, {value_of_ordinal(edges[2]), value_of_ordinal(edges[3])}};
    if (bin.own.count <= kCandidates) {
      candidates_ = gather_ranges(row_, held_[0].values, held_[1].values);
    } else {
      held_[0].values = detail::tighten(row_, held_[0].values);
    }
  }

  Row row_;
  float top_;
  float floor_;
  BuiltFor built_;
  Held held_[2];
  u32 candidates_ = 0;
};

}  // namespace srt
