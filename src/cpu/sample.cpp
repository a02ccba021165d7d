#include "cpu/sample.hpp"

#include <array>

#include "cpu/batch.hpp"
#include "cpu/report.hpp"

namespace srt::cpu {
namespace {

/// A row of an output that has an element for each token.
struct OutputRow {
  const Passes& passes;
  Dtype dtype;
  void* array;
  u64 offset;

  void write(u32 first_token, std::span<const float> values) const {
    passes.narrow(dtype, values,
                  static_cast<char*>(array) + (offset + first_token) * size_of(dtype));
  }
};

void write_gradient(const Passes& passes, const Spec& spec, const ScoreParams& params, u32 row,
                    const RowReport& report) {
  const IdList tokens = params.scored.ids(row);
  std::array<float, kMostScored> scored{};
  for (u32 place = 0; place < params.scored.width; ++place)
    scored[place] = report.value_at(static_cast<u32>(tokens[place]));
  const auto& [weigher, temperature, kept] = report.weighting();
  const Gradient<LogitWeigher> gradient(params, row, scored.data(),
                                        {{weigher.inv_temp, weigher.max}, temperature, kept},
                                        report.entropy());

  const OutputRow out{passes, spec.dtype, params.gradient, row * params.gradient_stride};
  const RowValues& values = report.row();
  std::array<float, kTileTokens> tile;
  for (u32 index = 0; index < values.tiles(); ++index) {
    passes.gradient(values.tile(index), index * kTileTokens, gradient, tile.data());
    out.write(index * kTileTokens, {tile.data(), values.tile_size(index)});
  }
  for (u32 place = 0; place < params.scored.width; ++place) {
    if (scored[place] > -infinity())
      out.write(static_cast<u32>(tokens[place]), std::array{gradient.at_scored(place)});
  }
}

/// Makes the row's draws from `first` on, apart from those that `skips`. They share one cut.
template <class Skips>
void draw_from_one_cut(Workspace& workspace, const Spec& spec, const SampleParams& params, u32 row,
                       u32 first, Skips skips) {
  const Workspace::Scope scope(workspace);
  RowInputs inputs = params.inputs_at(row);
  inputs.step.ahead = first;
  PreparedRow prepared(workspace, spec, params, inputs);
  params.report(row, prepared.status());
  std::optional<RowReport> report;
  if (params.reports())
    report.emplace(workspace, spec, params, prepared, inputs.offset, params.draws);
  for (u32 draw = first; draw < params.draws; ++draw) {
    if (skips(draw)) continue;
    const u32 token = prepared.draw(params.random(row, draw), params.draw_version);
    params.write_token(row, draw, token);
    if (!report) continue;
    report->write_token(row * params.draws + draw, token);
    report->write_row(row * params.draws + draw);
  }
}

}  // namespace

void sample_row(Workspace& workspace, const Spec& spec, const SampleParams& params, u32 row) {
  // A row has a cut for each side of XTC's coin.
  const float chance =
      spec.chain.has(Stage::xtc) ? params.extra.xtc_probability.at(params.slot(row).index) : 0;
  const auto acts = [&](u32 draw) { return params.xtc_acts(Step::of(row, draw), chance); };
  for (const bool side : {false, true}) {
    const auto skips = [&](u32 draw) { return acts(draw) != side; };
    u32 first = 0;
    while (first < params.draws && skips(first)) ++first;
    if (first < params.draws) draw_from_one_cut(workspace, spec, params, row, first, skips);
  }
}

void sample(const Spec& spec, const SampleParams& params, const Settings& settings) {
  constexpr u64 kTokensPerDraw = 1024;  // Reading as many takes about as long.
  const u64 tokens = spec.vocab + kTokensPerDraw * params.draws;
  for_each_row(settings, params.batch, tokens,
               [&](Workspace& workspace, u32 row) { sample_row(workspace, spec, params, row); });
}

void filter(const Spec& spec, const FilterParams& params, const Settings& settings) {
  const Dtype dtype = params.f32_out ? Dtype::f32 : spec.dtype;
  for_each_row(settings, params.batch, spec.vocab, [&](Workspace& workspace, u32 row) {
    const PreparedRow prepared(workspace, spec, params, params.inputs_at(row));
    params.report(row, prepared.status());
    const Weighting weighting = prepared.weighting();
    const RowValues& values = prepared.rest();
    const OutputRow out{workspace.passes(), dtype, params.out, row * params.out_stride};
    std::array<float, kTileTokens> tile;
    for (u32 index = 0; index < values.tiles(); ++index) {
      if (values.tile_max(index) < value_of(weighting.kept.last)) {
        tile.fill(spec.output == FilterOutput::probs ? 0 : -infinity());
      } else {
        out.passes.filter(values.tile(index), index * kTileTokens, weighting, spec.output,
                          largest_of(dtype), tile.data());
      }
      out.write(index * kTileTokens, {tile.data(), values.tile_size(index)});
    }
  });
}

void score_row(Workspace& workspace, const Spec& spec, const ScoreParams& params, u32 row) {
  const RowInputs inputs = params.inputs_at(row);
  const PreparedRow prepared(workspace, spec, params, inputs);
  const RowReport report(workspace, spec, params, prepared, inputs.offset);
  u32 status = prepared.status();
  for (u32 place = 0; place < params.scored.width; ++place) {
    const auto token = static_cast<u32>(params.scored.ids(row)[place]);
    if (token + 1 > spec.vocab) status |= kStatusBadId;
    report.write_token(params.scored_output(row, place), token);
  }
  params.report(row, status);
  report.write_row(row);
  if (params.gradient != nullptr) write_gradient(workspace.passes(), spec, params, row, report);
}

void score(const Spec& spec, const ScoreParams& params, const Settings& settings) {
  for_each_row(settings, params.batch, spec.vocab,
               [&](Workspace& workspace, u32 row) { score_row(workspace, spec, params, row); });
}

}  // namespace srt::cpu
