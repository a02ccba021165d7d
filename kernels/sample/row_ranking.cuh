// Ranks a row whose cut keeps more tokens than the list holds, by reading it again: a histogram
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

  /// Exactly the values of a bin that is not empty.
  ValueRange bin(u32 index) const {
    const u32 low = ordinal_of(range_.low);
    const u32 high = ordinal_of(range_.high);
    const auto first_before = [&](u32 end) {
      return warp::search(low, high + 1, [&](u32 i) { return bin_of(value_of_ordinal(i)) < end; });
    };
    return {value_of_ordinal(first_before(index + 1)), value_of_ordinal(first_before(index) - 1)};
  }

 private:
  ValueRange range_;
  float boost_;  ///< Keeps the scale finite for a tiny span.
  float scale_;
};

namespace detail {

inline void build_row_bins(Row row, ValueBins bins, Weigher weigher) {
  Histogram histogram(shared().row_bins);
  __syncthreads();  // No thread still reads what this memory held.
  histogram.clear();
  // Octets that lie in one bin are added in runs, or equal and sorted rows would queue on an
  // address.
  u32 run_bin = 0;
  Tally run{0, 0};
  const ValueRange range = bins.range();
  row.for_each_octet([&](u32 /*slot*/, u32 /*first*/, const Row::Octet& octet) {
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
      const Tally tally{1, weigher.weight(octet[i])};
      const u32 own_bin = bins.bin_of(octet[i]);
      if (range.holds(octet[i])) histogram.add(own_bin, tally);
    }
  });
  histogram.add(run_bin, run);
  histogram.merge();
  histogram.accumulate();
}

/// The smallest range with the same tokens. Leaves their number in each tile in `tile_ties`.
inline ValueRange tighten(Row row, ValueRange range) {
  cluster::sync();  // No block still reads the candidates, or the previous results.
  if (threadIdx.x == 0) {
    shared().lowest_seen = ~0U;
    shared().highest_seen = 0;
  }
  __syncthreads();
  ValueRange seen{infinity(), -infinity()};
  u32 count = 0;
  row.for_each_octet([&](u32 slot, u32 first, const Row::Octet& octet) {
    if (first == TileShare::first_token(first / kTileTokens, 0)) count = 0;
#pragma unroll
    for (u32 i = 0; i < Octet::kTokens; ++i) {
      if (!range.holds(octet[i])) continue;
      seen = {fminf(seen.low, octet[i]), fmaxf(seen.high, octet[i])};
      ++count;
    }
    const u32 so_far = warp::sum(count);
    if (warp::lane() == 0) shared().tile_ties[slot] = so_far;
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

/// Answers among tokens that all hold `value`, which `tighten` has just counted.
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

class RowRanking {
 public:
  /// Ranks the tokens from `floor` up to `top`, the row's largest value.
  RowRanking(Row row, float top, float floor) : row_(row), top_(top), floor_(floor) {}

  Prefix prefix(Limit limit, Rate rate) {
    const Weigher weigher{rate, top_};
    const float floor = fmaxf(limit.floor, floor_);
    const float weighty_span = 41 / rate.scale / rate.shrink;  // Weights are zero beyond it.
    ValueBins bins({floor, top_}, fminf(depth_of(floor, top_), weighty_span));
    const Histogram histogram(shared().row_bins);
    bool build = built_.change_to(floor, rate);
    Tally before{0, 0};
#pragma unroll 1
    for (u32 level = 0;; ++level, build = true) {
      if (build) detail::build_row_bins(row_, bins, weigher);
      if (level == 0 && !histogram.total().reaches(limit)) {
        return unreached(histogram.total(), limit, floor_);
      }
      const Bin bin = histogram.find(remainder(limit, before));
      before = before + bin.before;
      ValueRange range = bins.bin(bin.index);
      if (bin.count <= kCandidates) {
        ListRanking list(gather_range(row_, range), range, top_);
        return after(before, list.prefix(remainder(limit, before), rate));
      }
      range = detail::tighten(row_, range);
      if (range.low == range.high) {
        return after(before,
                     detail::prefix_in_ties(row_, range.low, weigher, remainder(limit, before)));
      }
      bins = ValueBins(
          range, depth_of(range.low, range.high));  // Its ends part, so each level holds fewer.
      built_.forget();
    }
  }

 private:
  Row row_;
  float top_;
  float floor_;
  BuiltFor built_;
};

}  // namespace srt
