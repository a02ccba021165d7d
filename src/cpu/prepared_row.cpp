#include "cpu/prepared_row.hpp"

#include <algorithm>

#include "core/draw.hpp"

namespace srt::cpu {

PreparedRow::PreparedRow(const Spec& spec, RowValues row, const Request& request)
    : row_(std::move(row)), request_(request) {
  if (empty()) return;
  const float max = row_.max;
  if (request_.greedy) {
    kept_ = Kept::only(max, row_.first_token);
    return;
  }
  const Input input = Input::of(row_.kind);
  if (request_.needs_row_mass && max < infinity()) {
    kept_ = {last_key(),
             tiles_.emplace(values(), Weigher{request_.top_p_inv_temp, max, input}).mass()};
    if (!request_.has_filter()) return;
  }
  filters_ = filters_of(request_, spec.chain, row_.kind, max, kept_.mass);
  ranking_.emplace(values(), input, max, filters_.widest());
  cut_.emplace(request_, filters_, spec.ties);
  while (!cut_->settled()) cut_->answer(ranking_->prefix(cut_->question(), cut_->inv_temp()));
  kept_ = cut_->kept();
}

PreparedRow::PreparedRow(const Spec& spec, const DistributionParams& params,
                         const RowInputs& inputs)
    : PreparedRow(spec,
                  {spec.dtype, spec.input, params.logits, inputs.offset, spec.vocab,
                   inputs.preparation, inputs.bans},
                  inputs.invalid ? greedy_request(true)
                                 : request_of(params, inputs.slot, spec.chain, spec.vocab)) {}

u32 PreparedRow::status() const {
  return row_.status | (empty() ? kStatusEmpty : 0) | (request_.invalid ? kStatusBadParameter : 0);
}

Distribution<Weigher> PreparedRow::distribution() const {
  return {{InverseTemperature::of(request_.temperature), row_.max, Input::of(row_.kind)},
          request_.temperature,
          kept_};
}

u32 PreparedRow::draw(Bits128 random) {
  if (!ranking_ || !cut_) return tiles_ ? tiles_->draw(random) : row_.first_token;
  return index_of(ranking_->prefix(cut_->draw(random.low), cut_->inv_temp()).last);
}

u32 PreparedRow::draw(const RandomSource& random, u32 version) {
  u32 attempt = 0;
  for (; tiles_ && proposes(request_, version) && attempt < kProposals; ++attempt) {
    const u32 token = tiles_->draw(random.bits(attempt));
    if (key_of(values()[token], token) >= kept_.last) return token;
  }
  return draw(random.bits(attempt));
}

Distribution<Weigher> whole_distribution(const RowValues& row, float temperature) {
  const Weigher weigher{InverseTemperature::of(temperature), row.max, Input::of(row.kind)};
  if (is_finite(row.max))
    return {weigher, temperature, {last_key(), Tiles(row.values, weigher).mass()}};
  const auto at_max = static_cast<u64>(std::ranges::count(row.values, row.max));
  return {weigher, temperature, {last_key(), at_max * static_cast<u64>(kFullWeight)}};
}

}  // namespace srt::cpu
