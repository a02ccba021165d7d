#include "cpu/ranking.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace srt::cpu {

Ranking::Ranking(Workspace& workspace, const RowValues& row)
    : passes_(workspace.passes()),
      weigher_{{}, row.max(), row.input()},
      head_(workspace, row),
      node_memory_(workspace.take<Node>(nodes_for(row.size()))) {}

std::size_t Ranking::nodes_for(std::size_t keys) {
  return 2 * std::bit_ceil(divide_up(keys, kLeafSize));
}

u64 Ranking::mass_of(float value) const {
  return weighs() ? weigher_.weight(value) : measure_.of<LogitWeigher>(value);
}

u64 Ranking::mass_of(std::span<const Key> keys) const {
  if (weighs()) return passes_.mass_of(keys, weigher_);
  u64 mass = 0;
  for (const Key key : keys) mass += mass_of(value_of(key));
  return mass;
}

Prefix Ranking::prefix(Limit limit, const Measure& measure) {
  if (!(measure == measure_)) {
    measure_ = measure;
    weigher_.inv_temp = measure.inv_temp;
    head_mass_ = kAnyMass;
    for (Node& node : nodes_) node.first_half_mass = kAnyMass;
  }
  cover(limit);

  Prefix taken{End::threshold, 0, 0, 0};
  std::span<Key> span = head_.keys();
  std::size_t at = 0;
  while (span.size() > kLeafSize) {
    Node& node = nodes_[at];
    const std::span<Key> first_half = span.first(span.size() / 2);
    if (!node.arranged) {
      head_.arrange(span, {static_cast<u32>(first_half.size()), 1});
      node = {true, span[first_half.size()], kAnyMass};
    }
    bool passes = taken.count + first_half.size() < limit.count &&
                  value_of(node.first_of_second_half) >= limit.threshold;
    if (passes && node.first_half_mass == kAnyMass) node.first_half_mass = mass_of(first_half);
    passes = passes && taken.mass + node.first_half_mass < limit.mass;
    if (passes) {
      taken.count += static_cast<u32>(first_half.size());
      taken.mass += node.first_half_mass;
    }
    span = passes ? span.subspan(first_half.size()) : first_half;
    at = 2 * at + (passes ? 2 : 1);
  }
  if (!std::exchange(nodes_[at].arranged, true))
    head_.arrange(span, {0, static_cast<u32>(span.size())});
  return walk(span, taken, limit);
}

void Ranking::cover(Limit limit) {
  constexpr u64 kFirstGuess = 32;  // Of the tokens that have a mass.
  constexpr u64 kGrowth = 8;
  while (!head_.has_all_from(limit.threshold) && head_.keys().size() < limit.count) {
    u64 count = limit.count;
    if (limit.mass != kAnyMass) {
      if (head_mass_ == kAnyMass) head_mass_ = mass_of(head_.keys());
      if (head_mass_ >= limit.mass) return;
      // No token outside the head weighs more than its threshold.
      const u64 missing = (limit.mass - head_mass_) / (mass_of(head_.threshold()) + 1);
      const u64 held = head_.keys().size();
      count = std::min(count, std::max({kFirstGuess, kGrowth * held, held + 2 * missing}));
    }
    head_.gather(static_cast<u32>(count), limit.threshold);
    head_mass_ = kAnyMass;
    nodes_ = node_memory_.first(nodes_for(head_.keys().size()));
    std::ranges::fill(nodes_, Node{});
  }
}

Prefix Ranking::walk(std::span<const Key> leaf, Prefix taken, Limit limit) const {
  std::array<float, kLeafSize> values;
  std::array<u64, kLeafSize> running;
  std::ranges::transform(leaf, values.begin(), value_of);
  if (weighs()) {
    passes_.running_weights({values.data(), leaf.size()}, weigher_, running.data());
  } else {
    u64 mass = 0;
    for (std::size_t i = 0; i < leaf.size(); ++i) running[i] = mass += mass_of(values[i]);
  }
  const u64 mass_ahead = taken.mass;
  for (std::size_t i = 0; i < leaf.size() && values[i] >= limit.threshold; ++i) {
    taken = {End::threshold, taken.count + 1, mass_ahead + running[i], leaf[i]};
    if (taken.count >= limit.count || taken.mass >= limit.mass) {
      taken.end = End::reached;
      break;
    }
  }
  return taken;
}

}  // namespace srt::cpu
