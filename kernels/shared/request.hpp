// What one row asks for: its parameters, read through the chain.
#pragma once

#include "shared/sample_params.hpp"
#include "shared/weights.hpp"

namespace srt {

/// All that the order of a chain's stages decides; every other pair of stages commutes.
struct ChainOrder {
  bool top_k_before_top_p;
  bool min_p_before_top_p;
  bool temperature_before_top_p;
  bool temperature_before_min_p;
};

constexpr u32 kAnyCount = ~0U;

// Each of these is false for NaN.
inline bool valid_temperature(float t) { return t >= 0 && t <= kLargestFloat; }
inline bool valid_top_p(float p) { return p > 0 && p <= 1; }
inline bool valid_min_p(float p) { return p >= 0 && p <= 1; }

struct Request {
  bool invalid;
  bool greedy;
  bool has_min_p;
  u32 top_k;          ///< kAnyCount when off.
  float top_p;        ///< 1 when off.
  float temperature;  ///< 1 when greedy.
  float plain_min_p;  ///< Min-p if it sees no temperature, and otherwise 0.
  double min_p_gap;   ///< Min-p keeps the logits from top + min_p_gap up.
  Rate nucleus_rate;  ///< The temperature that top-p sees.
  Rate draw_rate;

  [[nodiscard]] bool has_top_k() const { return top_k != kAnyCount; }
  [[nodiscard]] bool has_top_p() const { return top_p < 1; }
  [[nodiscard]] bool has_filter() const { return has_top_k() || has_top_p() || has_min_p; }

  [[nodiscard]] bool filters_before_top_p(ChainOrder order) const {
    return (has_top_k() && order.top_k_before_top_p) || (has_min_p && order.min_p_before_top_p);
  }

  /// Whether the mass of the whole row is needed. It is then summed by tiles, at `nucleus_rate`.
  [[nodiscard]] bool needs_row_mass(ChainOrder order) const {
    return !greedy && (has_top_p() ? !filters_before_top_p(order) : !has_filter());
  }
};

inline Request greedy_request(bool invalid) {
  Request request{};
  request.invalid = invalid;
  request.greedy = true;
  request.temperature = 1;
  return request;
}

inline Request request_of(const StageParams& params, u32 row, ChainOrder order, u32 vocab) {
  const auto raw_temperature = params.temperature.fetch(row);
  const auto raw_top_k = params.top_k.fetch(row);
  const auto raw_top_p = params.top_p.fetch(row);
  const auto raw_min_p = params.min_p.fetch(row);
  const float temperature = params.temperature.decode(raw_temperature);
  const i64 top_k = params.top_k.decode(raw_top_k);
  const float top_p = params.top_p.decode(raw_top_p);
  const float min_p = params.min_p.decode(raw_min_p);

  const bool valid = valid_temperature(temperature) && valid_top_p(top_p) && valid_min_p(min_p);
  if (!valid || temperature == 0) return greedy_request(!valid);

  Request request{};
  request.temperature = temperature;
  request.top_k = top_k > 0 && top_k < vocab ? static_cast<u32>(top_k) : kAnyCount;
  request.top_p = top_p;
  request.has_min_p = min_p > 0;
  if (request.has_min_p) {
    const double seen = order.temperature_before_min_p ? temperature : 1.0F;
    request.plain_min_p = seen == 1 ? min_p : 0;
    request.min_p_gap = seen * static_cast<double>(portable_log(min_p));
  }
  request.draw_rate = rate_of(temperature);
  const bool unscaled = request.has_top_p() && !order.temperature_before_top_p;
  request.nucleus_rate = unscaled ? rate_of(1) : request.draw_rate;
  return request;
}

}  // namespace srt
