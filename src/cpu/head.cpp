#include "cpu/head.hpp"

#include <algorithm>

namespace srt::cpu {

Head::Head(Workspace& workspace, const RowValues& row)
    : passes_(workspace.passes()),
      row_(row),
      memory_(workspace.take<Key>(row.size())),
      spare_(workspace.take<Key>(row.size())),
      threshold_(row.max()) {}

void Head::gather(u32 count, float floor, bool all_ties) {
  threshold_ = threshold_for(count, floor);
  size_ = 0;
  float least = threshold_;
  for (u32 index = 0; index < row_.tiles(); ++index) {
    if (!(row_.tile_max(index) >= least)) continue;
    // Once there are enough, a later token at the threshold ranks after them all.
    if (size_ >= count && !all_ties) least = next_above(threshold_);
    size_ += passes_.gather(row_.tile(index), index * kTileTokens, least, memory_.data() + size_);
  }
  complete_from_ = ordinal_of(threshold_) + (least == threshold_ ? 0 : 1);
}

std::span<const Key> Head::first(u32 count, Key last) {
  if (count == 0) return {};
  gather(count, value_of(last));
  const std::span<const Key> sorted = keys().first(lesser(count, size_));
  arrange(keys(), {0, static_cast<u32>(sorted.size())});
  return {sorted.begin(),
          std::ranges::partition_point(sorted, [&](Key key) { return key >= last; })};
}

/// No two classes share a token, so a value that `count` class maxima reach has as many tokens. It
/// is found by bisection, which stops when few more than that reach it.
float Head::threshold_for(u32 count, float floor) const {
  const std::span<const float> maxima = row_.class_maxima();
  if (count >= maxima.size()) return floor;
  u32 reaching = passes_.count_from(maxima, floor);
  u32 low = ordinal_of(floor);
  u32 high = ordinal_of(row_.max()) + 1;
  // The answer is usually near the maximum, so the first steps down from it are short.
  for (u64 step = 1 << 22; reaching > count + count / 4 && high - low > 1; step *= 2) {
    const u32 middle = high - static_cast<u32>(std::min<u64>(step, (high - low) / 2));
    const u32 found = passes_.count_from(maxima, value_of_ordinal(middle));
    if (found >= count) {
      low = middle;
      reaching = found;
    } else {
      high = middle;
    }
    step = std::min<u64>(step, 1U << 31);
  }
  return value_of_ordinal(low);
}

u32 count_up_to(const Passes& passes, const RowValues& row, Boundary last) {
  u32 count = 0;
  for (u32 index = 0; index < row.tiles(); ++index) {
    if (row.tile_max(index) < last.value) continue;
    const auto values = row.tile(index).first(row.tile_size(index));
    // The tokens that come early enough to count if they equal the last.
    const auto early = static_cast<std::size_t>(
        clamped<i64>(i64{last.index} + 1 - i64{index} * kTileTokens, 0, std::ssize(values)));
    count += passes.count_from(values.first(early), last.value) +
             passes.count_from(values.subspan(early), next_above(last.value));
  }
  return count;
}

}  // namespace srt::cpu
