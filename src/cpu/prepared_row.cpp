#include "cpu/prepared_row.hpp"

#include "core/draw.hpp"

namespace srt::cpu {

PreparedRow::PreparedRow(Workspace& workspace, const Spec& spec, const RowValues& row,
                         const Request& request)
    : row_(row), request_(request) {
  if (empty()) return;
  const float max = row_.max();
  if (request_.greedy) {
    kept_ = Kept::only(max, row_.first_token());
    return;
  }
  if (request_.needs_row_mass && max < infinity()) {
    kept_ = {last_key(), tiles_.emplace(workspace, row_, request_.top_p_inv_temp).mass()};
    if (!request_.has_filter()) return;
  }
  const Values kind = row_.input().probs ? Values::probs : Values::logits;
  filters_ = filters_of(request_, spec.chain, kind, max, kept_.mass);
  ranking_.emplace(workspace, row_);
  cut_.emplace(request_, filters_, spec.ties);
  while (!cut_->settled()) cut_->answer(ranking_->prefix(cut_->question(), cut_->inv_temp()));
  kept_ = cut_->kept();
}

PreparedRow::PreparedRow(Workspace& workspace, const Spec& spec, const DistributionParams& params,
                         const RowInputs& inputs)
    : PreparedRow(workspace, spec,
                  {workspace,
                   {spec.dtype, spec.input, params.logits, inputs.offset, spec.vocab},
                   inputs.preparation,
                   inputs.bans},
                  inputs.invalid ? greedy_request(true)
                                 : request_of(params, inputs.slot, spec.chain, spec.vocab)) {}

u32 PreparedRow::status() const {
  return row_.status() | (empty() ? kStatusEmpty : 0) |
         (request_.invalid ? kStatusBadParameter : 0);
}

Weighting PreparedRow::weighting() const {
  return {{InverseTemperature::of(request_.temperature), row_.max(), row_.input()},
          request_.temperature,
          kept_};
}

u32 PreparedRow::draw(Bits128 random) {
  if (!ranking_ || !cut_) return tiles_ ? tiles_->draw(random) : row_.first_token();
  return index_of(ranking_->prefix(cut_->draw(random.low), cut_->inv_temp()).last);
}

u32 PreparedRow::draw(const RandomSource& random, u32 version) {
  u32 attempt = 0;
  for (; tiles_ && proposes(request_, version) && attempt < kProposals; ++attempt) {
    const u32 token = tiles_->draw(random.bits(attempt));
    if (key_of(row_[token], token) >= kept_.last) return token;
  }
  return draw(random.bits(attempt));
}

}  // namespace srt::cpu
