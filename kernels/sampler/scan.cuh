// The one read of the row. It leaves the maximum of every group and class, and, if the request
// needs it, the summary of every tile.
#pragma once

#include "sampler/maxima.cuh"
#include "sampler/moments.cuh"
#include "sampler/scanned_tile.cuh"

namespace srt::sampler {

/// What the scan leaves in a thread's registers.
struct Scan {
  float max;  ///< The row's largest value that is not NaN, or -inf.
  /// This thread's maximum at each quarter of its tiles: classes that are 16 or more times finer.
  float fine_class_max[kTileOctets];
};

/// For the whole cluster. `Policy` is described in sampler.cuh, and `tiles` and `moments` are by
/// slot. For each tile, a warp calls before(slot, stored) with the logits as they are stored, and
/// in the end after(slot, tile). With `summed_before`, the first of those fills `tiles` itself.
template <class Policy, class Before, class After>
Scan scan_row(Row row, const Request& request, GroupMaxima& groups, ClassMaxima& classes,
              TileSummary* tiles, TileMoments* moments, Before before, After after,
              bool summed_before) {
  const bool sums_tiles = !summed_before && (Row::kWindowed ? warp::uniform(request.needs_row_mass)
                                                            : request.needs_row_mass);
  const InverseTemperature inv_temp = request.top_p_inv_temp;
  const TileSums first_sums = kStaged && request.staged ? request.first_sums : TileSums::none;
  Scan scan{0, {-infinity(), -infinity(), -infinity(), -infinity()}};
  u32 minimum = 0;
  row.for_each_slot([&](u32 slot, u32 tile) {
    if (Config::kSharded && warp::uniform(row.lacks(tile)))  // Only maxima are asked of its row.
      return groups.store(slot, {-infinity(), -infinity(), -infinity(), -infinity()});
    const Row::LoadedTile loaded = row.load_tile(tile);
    // This gains about 5%, except where two blocks of f32 tiles have enough bytes in flight anyway.
    if constexpr (kElementBytes == 2 || Policy::kResidentBlocks == 1) row.prefetch(next_tile(tile));
    before(slot, loaded.stored);
    float maxima[kTileOctets];
    const auto keep = [&](auto summarize_from) {
      float lane_max = -infinity();
#pragma unroll
      for (u32 i = 0; i < kTileOctets; ++i) {
        scan.fine_class_max[i] = fmaxf(scan.fine_class_max[i], maxima[i]);
        lane_max = fmaxf(lane_max, maxima[i]);
      }
      groups.store(slot, maxima);
      if (!sums_tiles && (!Policy::kKeepsTileMaxima || summed_before)) return;
      TileSummary summary{warp_max(lane_max), 0};
      if (sums_tiles) summary = summarize_from(Weigher{inv_temp, summary.max});
      if (warp::lane() == 0) tiles[slot] = summary;
    };
    ScannedTile scanned(row, tile, loaded);
    if (Row::kWindowed && (sums_tiles || scanned.has_many_edits())) {
      const Fragment<Row::Octet> values = scanned.values();
#pragma unroll
      for (u32 i = 0; i < kTileOctets; ++i) {
        maxima[i] = values.packs[i].max();
        minimum = isnan(values.packs[i].min_or_nan()) ? ~0U : minimum;
      }
      keep([&](Weigher weigher) {
        return has_moments(first_sums) ? summarize(values, weigher, first_sums, moments[slot])
                                       : summarize(values, weigher);
      });
    } else {
      scanned.maxima(maxima, minimum);
      keep([&](Weigher weigher) {
        if (Row::kWindowed) return TileSummary{};
        return has_moments(first_sums)
                   ? summarize(scanned.stored(), weigher, first_sums, moments[slot])
                   : summarize(row, tile, scanned.stored(), weigher);
      });
    }
    after(slot, tile);
  });

  const float* fine = scan.fine_class_max;
  classes.add(fmaxf(fmaxf(fine[0], fine[1]), fmaxf(fine[2], fine[3])));
  const float least = kProbs ? 0 : -infinity();
  if (!(unpack<kRowDtype>(minimum, 0) >= least &&
        unpack<kRowDtype>(minimum, Row::Stored::kInWord - 1) >= least))
    classes.add_nan();
  scan.max = classes.merge();
  return scan;
}

}  // namespace srt::sampler
