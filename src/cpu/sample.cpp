#include "cpu/sample.hpp"

#include <algorithm>

#include "cpu/ieee.hpp"
#include "cpu/row.hpp"

namespace srt::cpu {

PreparedRow::PreparedRow(const Spec& spec, const SampleParams& params, u32 row)
    : values_(read_row(spec.dtype, params.logits, row * params.row_stride, spec.vocab)),
      request_(request_of(params, row, spec.chain.order(), spec.vocab)) {
  float top = -infinity();
  for (u32 index = 0; index < spec.vocab; ++index) {
    float& value = values_[index];
    if (std::isnan(value)) {
      status_ |= kStatusNan;
      value = -infinity();
    } else if (value > top) {
      top = value;
      first_token_ = index;
    }
  }
  if (request_.invalid) status_ |= kStatusBadParameter;
  if (top == -infinity()) status_ |= kStatusEmpty;
  if (top == -infinity() || request_.greedy) return;

  const ChainOrder order = spec.chain.order();
  if (request_.needs_row_mass(order) && top < infinity()) {
    tiles_.emplace(values_, Weigher{request_.nucleus_rate, top});
    if (!request_.has_filter()) return;
  }
  filters_ = filters_of(request_, order, top, tiles_ ? tiles_->mass() : 0);
  ranking_.emplace(values_, top, filters_.widest());
  cut_.emplace(request_, filters_, spec.all_ties);
  while (!cut_->settled()) cut_->answer(ranking_->prefix(cut_->question(), cut_->rate()));
}

u32 PreparedRow::draw(Bits128 random) {
  if (ranking_ && cut_)
    return index_of(ranking_->prefix(cut_->draw(random.low), cut_->rate()).last);
  return tiles_ ? tiles_->draw(random) : first_token_;
}

void sample(const Spec& spec, const SampleParams& params) {
  const IeeeArithmetic arithmetic;
  for (u32 row = 0; row < params.batch; ++row) {
    PreparedRow prepared(spec, params, row);
    report_status(params.status, params.marks, row, prepared.status());
    for (u32 draw = 0; draw < params.draws; ++draw) {
      params.write_token(row * params.draws + draw, prepared.draw(params.random(row, draw)));
    }
  }
}

}  // namespace srt::cpu
