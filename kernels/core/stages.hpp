// What a row asks for if it has an extra stage on, or a floor on what its filters keep.
#pragma once

#include "core/request.hpp"

namespace srt {

struct Stages : ExtraValues<float> {
  u32 on;  ///< A bit for each Stage. XTC is on only if its coin says so.
  u32 top_k;
  u32 min_keep;  ///< At least 1.
  bool exact_top_k;
  float temperature;  ///< May be 0.
  float top_p;
  float min_p;

  static constexpr u32 bit_of(Stage stage) { return 1U << static_cast<u32>(stage); }

  [[nodiscard]] bool has(Stage stage) const { return (on & bit_of(stage)) != 0; }

  /// Whether a plain Cut gives the same. A temperature of 0 keeps the first survivor, which is the
  /// row's first token unless an earlier stage may drop that.
  [[nodiscard]] bool is_plain(Chain chain) const {
    const auto early = [&](Stage stage) {
      return has(stage) && chain.before(stage, Stage::temperature);
    };
    if (temperature == 0)
      return !early(Stage::typical_p) && !early(Stage::xtc) && !early(Stage::dynatemp);
    return on < bit_of(Stage::top_n_sigma) && (min_keep == 1 || on == bit_of(Stage::temperature));
  }
};

constexpr bool needs_sums(Chain chain, TileSums sums) {
  bool any = false;
  for (u32 i = 0; i < chain.size; ++i) any = any || sums_for(chain.stages[i]) == sums;
  return any;
}

/// As read_row, for all of a row's stages. A kernel has no code to read what its chain lacks.
inline void read_stage_params(u32 slot, Chain chain, StageParams& plain, ExtraStageParams& extra) {
  bool has_array = false;
  for_each_extra(
      [&](ExtraRule rule, RealParameter& parameter) {
        if (!chain.has(rule.stage)) parameter = RealParameter::of(rule.off);
        has_array = has_array || parameter.array != nullptr;
      },
      extra);
  ExtraValues<RealParameter::Raw> raws{};
  if (has_array) {
    for_each_extra([&](ExtraRule, auto& raw, auto& given) { raw = given.fetch(slot); }, raws,
                   extra);
  }
  read_row(slot, plain.temperature, plain.top_k, plain.top_p, plain.min_p, extra.min_keep);
  if (has_array) {
    for_each_extra([](ExtraRule, auto raw, auto& given) { given.scalar = given.decode(raw); }, raws,
                   extra);
  }
}

/// Returns whether the extra stages' parameters are valid.
inline bool read_stages(const DistributionParams& params, Step step, Chain chain, u32 vocab,
                        Stages& stages) {
  StageParams plain = params;
  ExtraStageParams extra = params.extra;
  read_stage_params(params.slot(step.row).index, chain, plain, extra);

  const i64 top_k = plain.top_k.scalar;
  stages = {{},
            Stages::bit_of(Stage::temperature),
            static_cast<u32>(top_k),
            static_cast<u32>(clamped<i64>(extra.min_keep.scalar, 1, vocab)),
            params.exact_top_k,
            plain.temperature.scalar,
            plain.top_p.scalar,
            plain.min_p.scalar};
  const auto turn = [&](Stage stage, bool on) { stages.on |= on ? Stages::bit_of(stage) : 0; };
  turn(Stage::top_k, top_k > 0 && top_k < vocab);
  turn(Stage::top_p, stages.top_p < 1);
  turn(Stage::min_p, stages.min_p > 0);
  bool valid = true;
  for_each_extra(
      [&](ExtraRule rule, float& value, const RealParameter& given) {
        value = given.scalar;
        turn(rule.stage, rule.turns_on(value));
        valid = valid && rule.range.contains(value);
      },
      stages, extra);
  if (stages.xtc_threshold > 0.5F || !params.xtc_acts(step, stages.xtc_probability))
    stages.on &= ~Stages::bit_of(Stage::xtc);
  return valid;
}

/// As request_of, for a spec that has extra stages or a floor. It also fills `stages`. A row that
/// has none of them on gets the request that it would from a spec without them.
inline Request staged_request_of(const DistributionParams& params, Step step, Chain chain,
                                 u32 vocab, Stages& stages) {
  const SourceRow slot = params.slot(step.row);
  if (!read_stages(params, step, chain, vocab, stages) || slot.invalid ||
      !are_valid(stages.temperature, stages.top_p, stages.min_p))
    return greedy_request(true);
  if (stages.is_plain(chain)) return request_of(params, slot, chain, vocab);

  Request request{};
  request.staged = true;
  request.top_k = kAnyCount;
  request.top_p = 1;
  request.temperature = stages.temperature == 0 ? 1 : stages.temperature;
  bool scaled = false;
  bool found = false;
  bool has_asked = false;  // About a prefix. Top-n-sigma on the whole row does not.
  SRT_UNROLLED
  for (u32 i = 0; i < kStageCount; ++i) {
    const Stage stage = chain.stages[i];
    if (i >= chain.size || has_asked || !stages.has(stage)) continue;
    if (stage == Stage::temperature) {
      scaled = !found;
      continue;
    }
    if (stage == Stage::top_k) request.top_k = greater(stages.top_k, stages.min_keep);
    if (!found) request.first_sums = sums_for(stage);
    has_asked = found || stage != Stage::top_n_sigma;
    found = true;
  }
  request.needs_row_mass = request.first_sums != TileSums::none;
  request.top_p_inv_temp = InverseTemperature::of(scaled ? request.temperature : 1);
  return request;
}

}  // namespace srt
