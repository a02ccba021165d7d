#include "cpu/tiles.hpp"

#include <algorithm>
#include <array>

namespace srt::cpu {
namespace {

/// A tile's sum is at most 2^10 and a surprise at most 2^6, so with a smaller ratio than this for
/// its maximum, its mass and its moment both truncate to zero.
constexpr float kLeastTileRatio = 0x1p-60F;

}  // namespace

u32 pick(std::span<const u64> running, u64 random) {
  const auto reached = std::ranges::lower_bound(running, point_in(running.back(), random));
  return static_cast<u32>(reached - running.begin());
}

double deviation_of(const Passes& passes, const RowValues& row) {
  std::array<Spread, 32> lanes;
  u32 count = 0;
  for (u32 index = 0; index < row.tiles(); ++index) {
    const TileMoments tile = passes.sum_depths(row.tile(index), row.tile_max(index));
    lanes[index % lanes.size()].add(tile, row.tile_max(index), row.max());
    count += tile.count;
  }
  for (std::size_t distance = 1; distance < lanes.size(); distance *= 2) {
    for (std::size_t lane = 0; lane < lanes.size(); lane += 2 * distance) {
      lanes[lane].depths += lanes[lane + distance].depths;
      lanes[lane].squares += lanes[lane + distance].squares;
    }
  }
  return lanes[0].deviation(count);
}

Tiles::Tiles(Workspace& workspace, const RowValues& row, InverseTemperature inv_temp)
    : passes_(workspace.passes()),
      row_(row),
      weigher_{inv_temp, row.max(), row.input()},
      sums_(workspace.take<float>(row.tiles())),
      running_mass_(workspace.take<u64>(row.tiles())),
      running_weights_(workspace.take<u64>(row.size())),
      drawn_(workspace.take<bool>(row.tiles())) {
  std::ranges::fill(drawn_, false);
  u64 mass = 0;
  for (u32 index = 0; index < row.tiles(); ++index) {
    const float max = row.tile_max(index);
    const bool light = weigher_.ratio(max) < kLeastTileRatio;
    sums_[index] = light ? 0 : passes_.sum_ratios(row.tile(index), within(index));
    running_mass_[index] = mass += weigher_.mass({max, sums_[index]});
  }
}

u64 Tiles::moment() const {
  u64 moment = 0;
  for (u32 index = 0; index < row_.tiles(); ++index) {
    if (sums_[index] == 0) continue;
    moment += weigher_.moment({row_.tile_max(index), sums_[index]},
                              passes_.sum_moments(row_.tile(index), within(index)));
  }
  return moment;
}

u32 Tiles::draw(Bits128 random) {
  const u32 index = pick(running_mass_, random.low);
  const u32 first = index * kTileTokens;
  const std::span<u64> running = running_weights_.subspan(first, row_.tile_size(index));
  if (!std::exchange(drawn_[index], true))
    passes_.running_weights(row_.tile(index).first(running.size()), within(index), running.data());
  return first + pick(running, random.high);
}

}  // namespace srt::cpu
