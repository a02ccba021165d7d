#include "cpu/prepared_row.hpp"

#include <algorithm>

namespace srt::cpu {
namespace {

Preparation batch_preparation(const DistributionParams& params, u32 row) {
  Preparation preparation = preparation_of(params.preparation, row, row);
  preparation.invalid |= params.source(row).invalid;
  return preparation;
}

}  // namespace

PreparedRow::PreparedRow(const Spec& spec, RowValues row, const Request& request)
    : row_(std::move(row)), request_(request) {
  if (empty()) return;
  const float top = row_.top;
  if (request_.greedy) {
    kept_ = Kept::only(top, row_.first_token);
    return;
  }
  const ChainOrder order = spec.chain.order();
  const Input input = Input::of(row_.kind);
  if (request_.needs_row_mass(order) && top < infinity()) {
    kept_ = {last_key(),
             tiles_.emplace(values(), Weigher{request_.nucleus_rate, top, input}).mass()};
    if (!request_.has_filter()) return;
  }
  filters_ = filters_of(request_, order, row_.kind, top, kept_.mass);
  ranking_.emplace(values(), input, top, filters_.widest());
  cut_.emplace(request_, filters_, spec.all_ties);
  while (!cut_->settled()) cut_->answer(ranking_->prefix(cut_->question(), cut_->rate()));
  kept_ = cut_->kept();
}

PreparedRow::PreparedRow(const Spec& spec, const DistributionParams& params, u32 row, u64 offset,
                         const Preparation& preparation)
    : PreparedRow(spec,
                  {spec.dtype, spec.features.input, params.logits, offset, spec.vocab, preparation},
                  preparation.invalid ? greedy_request(true)
                                      : request_of(params, row, spec.chain.order(), spec.vocab)) {}

PreparedRow::PreparedRow(const Spec& spec, const DistributionParams& params, u32 row)
    : PreparedRow(spec, params, row, params.source(row).index * params.row_stride,
                  batch_preparation(params, row)) {}

u32 PreparedRow::status() const {
  return row_.status | (empty() ? kStatusEmpty : 0) | (request_.invalid ? kStatusBadParameter : 0);
}

Distribution<Weigher> PreparedRow::distribution() const {
  return {
      {rate_of(request_.temperature), row_.top, Input::of(row_.kind)}, request_.temperature, kept_};
}

u32 PreparedRow::draw(Bits128 random) {
  if (ranking_ && cut_)
    return index_of(ranking_->prefix(cut_->draw(random.low), cut_->rate()).last);
  return tiles_ ? tiles_->draw(random) : row_.first_token;
}

Distribution<Weigher> whole_distribution(const RowValues& row) {
  const Weigher weigher{rate_of(1), row.top, Input::of(row.kind)};
  if (is_finite(row.top)) return {weigher, 1, {last_key(), Tiles(row.values, weigher).mass()}};
  const auto at_top = static_cast<u64>(std::ranges::count(row.values, row.top));
  return {weigher, 1, {last_key(), at_top * static_cast<u64>(kFullWeight)}};
}

}  // namespace srt::cpu
