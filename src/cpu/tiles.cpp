#include "cpu/tiles.hpp"

#include <algorithm>
#include <array>

namespace srt::cpu {
namespace {

/// Sums pairwise in the order the kernel's registers and lanes do: each step adds the terms whose
/// indices differ in one bit.
TileSummary summarize(std::span<const float> tile, Weigher weigher) {
  weigher.max = std::ranges::max(tile);
  std::array<float, kTileTokens> terms;
  std::ranges::transform(tile, terms.begin(), [&](float x) { return weigher.ratio(x); });
  float padding = weigher.ratio(-infinity());  // The sum of a step's terms past the row's end.
  u32 summed = 0;
  for (const u32 bit : {1U, 2U, 4U, 256U, 512U, 8U, 16U, 32U, 64U, 128U}) {
    summed |= bit;
    for (u32 i = 0; i < tile.size(); i = ((i | summed) + 1) & ~summed)
      terms[i] += (i | bit) < tile.size() ? terms[i | bit] : padding;
    padding *= 2;
  }
  return {weigher.max, terms[0]};
}

/// About the tile's maximum, which is weigher.max. A lane adds up an octet from first to last.
float moment_within(std::span<const float> tile, Weigher weigher) {
  std::array<float, kTileTokens / 8> terms{};
  for (u32 i = 0; i < kTileTokens; ++i) {
    const float x = i < tile.size() ? tile[i] : -infinity();
    terms[i / 8] = fused(weigher.ratio(x), weigher.drop(x), terms[i / 8]);
  }
  u32 summed = 0;
  for (const u32 bit : {32U, 64U, 1U, 2U, 4U, 8U, 16U}) {
    summed |= bit;
    for (u32 i = 0; i < terms.size(); i = ((i | summed) + 1) & ~summed) terms[i] += terms[i | bit];
  }
  return weigher.in_bits(terms[0]);
}

u32 pick(const std::vector<u64>& running, u64 random) {
  const auto reached = std::ranges::lower_bound(running, point_in(running.back(), random));
  return static_cast<u32>(reached - running.begin());
}

}  // namespace

Tiles::Tiles(std::span<const float> values, Weigher weigher) : values_(values), weigher_(weigher) {
  u64 mass = 0;
  for (u32 index = 0; index * std::size_t{kTileTokens} < values.size(); ++index) {
    mass += weigher.mass(summarize(tile(index), weigher));
    running_mass_.push_back(mass);
  }
}

u64 Tiles::moment() const {
  u64 moment = 0;
  for (u32 index = 0; index < running_mass_.size(); ++index) {
    const TileSummary summary = summarize(tile(index), weigher_);
    const Weigher within{weigher_.inv_temp, summary.max, weigher_.input};
    moment += weigher_.moment(summary, moment_within(tile(index), within));
  }
  return moment;
}

u32 Tiles::draw(Bits128 random) {
  const u32 index = pick(running_mass_, random.low);
  std::vector<u64>& running = running_weights_[index];
  if (running.empty()) {
    const Weigher within{weigher_.inv_temp, std::ranges::max(tile(index)), weigher_.input};
    u64 mass = 0;
    for (const float value : tile(index)) running.push_back(mass += within.weight(value));
  }
  return index * kTileTokens + pick(running, random.high);
}

std::span<const float> Tiles::tile(u32 index) const {
  const std::span<const float> rest = values_.subspan(std::size_t{index} * kTileTokens);
  return rest.first(std::min<std::size_t>(rest.size(), kTileTokens));
}

}  // namespace srt::cpu
