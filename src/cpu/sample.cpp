#include "cpu/sample.hpp"

#include "core/gradient.hpp"
#include "cpu/ieee.hpp"
#include "cpu/report.hpp"
#include "cpu/row.hpp"

namespace srt::cpu {
namespace {

void write_gradient(const Spec& spec, const ScoreParams& params, u32 row, const RowReport& report,
                    const std::vector<u32>& tokens) {
  std::vector<float> values;
  values.reserve(tokens.size());
  for (const u32 token : tokens) values.push_back(report.value_at(token));
  const Gradient gradient(params, row, values.data(), report.distribution(), report.entropy());
  const auto write = [&](u32 token, float value) {
    write_element(spec.dtype, params.gradient, row * params.gradient_stride + token, value);
  };
  for (u32 token = 0; token < spec.vocab; ++token)
    write(token, gradient.at(report.values()[token], token));
  for (u32 place = 0; place < tokens.size(); ++place) {
    if (values[place] > -infinity()) write(tokens[place], gradient.at_scored(place));
  }
}

}  // namespace

void sample(const Spec& spec, const SampleParams& params) {
  const IeeeArithmetic arithmetic;
  for (u32 row = 0; row < params.batch; ++row) {
    const RowInputs inputs = params.inputs_at(row);
    PreparedRow prepared(spec, params, inputs);
    params.report(row, prepared.status());
    std::vector<u32> tokens(params.draws);
    for (u32 draw = 0; draw < params.draws; ++draw) {
      tokens[draw] = prepared.draw(params.random(row, draw), params.draw_version);
      params.write_token(row, draw, tokens[draw]);
    }
    if (!params.reports()) continue;
    const RowReport report(spec, params, prepared, inputs.offset);
    report.write_tokens(row * params.draws, tokens);
    for (u32 draw = 0; draw < params.draws; ++draw) report.write_row(row * params.draws + draw);
  }
}

void filter(const Spec& spec, const FilterParams& params) {
  const IeeeArithmetic arithmetic;
  const Dtype dtype = params.f32_out ? Dtype::f32 : spec.dtype;
  for (u32 row = 0; row < params.batch; ++row) {
    const PreparedRow prepared(spec, params, params.inputs_at(row));
    params.report(row, prepared.status());
    const Distribution<Weigher> distribution = prepared.distribution();
    for (u32 token = 0; token < spec.vocab; ++token) {
      write_element(
          dtype, params.out, row * params.out_stride + token,
          distribution.as(spec.output, prepared.values()[token], token, largest_of(dtype)));
    }
  }
}

void score(const Spec& spec, const ScoreParams& params) {
  const IeeeArithmetic arithmetic;
  for (u32 row = 0; row < params.batch; ++row) {
    const RowInputs inputs = params.inputs_at(row);
    const PreparedRow prepared(spec, params, inputs);
    u32 status = prepared.status();
    std::vector<u32> tokens;
    for (u32 place = 0; place < params.scored.width; ++place) {
      tokens.push_back(static_cast<u32>(params.scored.ids(row)[place]));
      if (tokens.back() + 1 > spec.vocab) status |= kStatusBadId;
    }
    params.report(row, status);
    const RowReport report(spec, params, prepared, inputs.offset);
    report.write_tokens(params.scored_output(row, 0), tokens);
    report.write_row(row);
    if (params.gradient != nullptr) write_gradient(spec, params, row, report, tokens);
  }
}

}  // namespace srt::cpu
