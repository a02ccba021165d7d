// What one row asks for: its parameters, read through the chain.
#pragma once

#include "core/chain.hpp"
#include "core/distribution_params.hpp"
#include "core/weights.hpp"

namespace srt {

constexpr u32 kAnyCount = ~0U;

constexpr Range kTemperatures = kNotNegative;

struct Request {
  bool invalid;
  bool greedy;
  bool has_min_p;
  bool exact_top_k;
  bool needs_row_mass;  ///< The whole row is then summed by tiles, at `top_p_inv_temp`.
  bool staged;          ///< Its filters are then in a Stages. Only a leading top-k is here.
  TileSums first_sums;  ///< If it is staged: what its first stage needs of the whole row.
  u32 top_k;            ///< kAnyCount when off.
  float top_p;          ///< 1 when off.
  float temperature;    ///< 1 when greedy.
  float plain_min_p;    ///< Min-p if it sees no temperature, and otherwise 0.
  double min_p_gap;     ///< Min-p keeps the logits from max + min_p_gap up.
  InverseTemperature top_p_inv_temp;  ///< The temperature that top-p sees.
  InverseTemperature draw_inv_temp;

  [[nodiscard]] bool has_top_k() const { return top_k != kAnyCount; }
  [[nodiscard]] bool has_top_p() const { return top_p < 1; }
  [[nodiscard]] bool has_filter() const { return has_top_k() || has_top_p() || has_min_p; }

  [[nodiscard]] bool filters_before_top_p(Chain chain) const {
    return (has_top_k() && chain.before(Stage::top_k, Stage::top_p)) ||
           (has_min_p && chain.before(Stage::min_p, Stage::top_p));
  }
};

inline Request greedy_request(bool invalid) {
  Request request{};
  request.invalid = invalid;
  request.greedy = true;
  request.temperature = 1;
  return request;
}

inline bool are_valid(float temperature, float top_p, float min_p) {
  return kTemperatures.contains(temperature) && kTopPs.contains(top_p) &&
         kFractions.contains(min_p);
}

inline Request request_of(const StageParams& params, SourceRow slot, Chain chain, u32 vocab) {
  StageParams own = params;
  read_row(slot.index, own.temperature, own.top_k, own.top_p, own.min_p);
  const float temperature = own.temperature.scalar;
  const i64 top_k = own.top_k.scalar;
  const float top_p = own.top_p.scalar;
  const float min_p = own.min_p.scalar;

  const bool valid = !slot.invalid && are_valid(temperature, top_p, min_p);
  if (!valid || temperature == 0) return greedy_request(!valid);

  Request request{};
  request.temperature = temperature;
  request.top_k = top_k > 0 && top_k < vocab ? static_cast<u32>(top_k) : kAnyCount;
  request.exact_top_k = params.exact_top_k;
  request.top_p = top_p;
  request.has_min_p = min_p > 0;
  if (request.has_min_p) {
    const double seen = chain.before(Stage::temperature, Stage::min_p) ? temperature : 1.0F;
    request.plain_min_p = seen == 1 ? min_p : 0;
    request.min_p_gap = seen * static_cast<double>(portable_log(min_p));
  }
  request.draw_inv_temp = InverseTemperature::of(temperature);
  const bool unscaled = request.has_top_p() && !chain.before(Stage::temperature, Stage::top_p);
  request.top_p_inv_temp = unscaled ? InverseTemperature::of(1) : request.draw_inv_temp;
  request.needs_row_mass =
      request.has_top_p() ? !request.filters_before_top_p(chain) : !request.has_filter();
  return request;
}

}  // namespace srt
