#include "cpu/ranking.hpp"

#include <algorithm>
#include <bit>
#include <functional>

namespace srt::cpu {

Ranking::Ranking(std::span<const float> values, Input input, float max, Limit widest)
    : input_(input), max_(max) {
  // Tokens below the count-th seen so far cannot be kept; trimming now and then keeps this linear.
  float threshold = widest.threshold;
  std::size_t trim_at = 2 * std::size_t{widest.count} + kLeafSize;
  for (u32 index = 0; index < values.size(); ++index) {
    if (values[index] >= threshold) keys_.push_back(key_of(values[index], index));
    if (keys_.size() == trim_at) {
      const auto last = keys_.begin() + widest.count - 1;
      std::ranges::nth_element(keys_, last, std::greater{});
      threshold = value_of(*last);
      std::erase_if(keys_, [&](Key key) { return value_of(key) < threshold; });
      trim_at = 2 * keys_.size() + kLeafSize;
    }
  }
  nodes_.resize(2 * std::bit_ceil(divide_up(keys_.size(), kLeafSize)));
}

Prefix Ranking::prefix(Limit limit, InverseTemperature inv_temp) {
  if (!(inv_temp == inv_temp_)) {
    for (Node& node : nodes_) node.first_half_mass = kAnyMass;
    inv_temp_ = inv_temp;
  }
  const Weigher weigher{inv_temp, max_, input_};
  Prefix taken{End::threshold, 0, 0, 0};
  std::span<Key> span(keys_);
  std::size_t at = 0;
  while (span.size() > kLeafSize) {
    Node& node = nodes_[at];
    const std::span<Key> first_half = span.first(span.size() / 2);
    if (!node.partitioned) {
      std::ranges::nth_element(span, first_half.end(), std::greater{});
      node = {true, span[first_half.size()], kAnyMass};
    }
    bool passes = taken.count + first_half.size() < limit.count &&
                  value_of(node.first_of_second_half) >= limit.threshold;
    if (passes && node.first_half_mass == kAnyMass) {
      node.first_half_mass = 0;
      for (const Key key : first_half) node.first_half_mass += weigher.weight(value_of(key));
    }
    passes = passes && taken.mass + node.first_half_mass < limit.mass;
    if (passes) {
      taken.count += static_cast<u32>(first_half.size());
      taken.mass += node.first_half_mass;
    }
    span = passes ? span.subspan(first_half.size()) : first_half;
    at = 2 * at + (passes ? 2 : 1);
  }

  std::ranges::sort(span, std::greater{});
  for (const Key key : span) {
    if (value_of(key) < limit.threshold) break;
    taken = {End::threshold, taken.count + 1, taken.mass + weigher.weight(value_of(key)), key};
    if (taken.count >= limit.count || taken.mass >= limit.mass) {
      taken.end = End::reached;
      break;
    }
  }
  return taken;
}

}  // namespace srt::cpu
