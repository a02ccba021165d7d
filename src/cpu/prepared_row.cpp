#include "cpu/prepared_row.hpp"

#include "core/draw.hpp"

namespace srt::cpu {

PreparedRow::PreparedRow(Workspace& workspace, const Spec& spec, const RowValues& row,
                         const Request& request)
    : row_(row), request_(request) {
  cut(workspace, spec);
}

PreparedRow::PreparedRow(Workspace& workspace, const Spec& spec, const DistributionParams& params,
                         const RowInputs& inputs)
    : row_(workspace, {spec.dtype, spec.input, params.logits, inputs.offset, spec.vocab},
           inputs.preparation, inputs.bans, inputs.history),
      request_(inputs.invalid ? greedy_request(true)
               : spec.is_staged()
                   ? staged_request_of(params, inputs.step, spec.chain, spec.vocab, stages_)
                   : request_of(params, inputs.slot, spec.chain, spec.vocab)) {
  cut(workspace, spec);
}

void PreparedRow::cut(Workspace& workspace, const Spec& spec) {
  if (empty()) return;
  if (request_.staged) {
    kept_ = staged_.emplace(workspace, spec, row_, stages_).survivors().kept;
    return;
  }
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

u32 PreparedRow::status() const {
  return row_.status() | (empty() ? kStatusEmpty : 0) |
         (request_.invalid ? kStatusBadParameter : 0);
}

Weighting PreparedRow::weighting() const {
  const float applied = staged_ ? staged_->survivors().temperature : temperature();
  return {{InverseTemperature::of(applied), rest().max(), row_.input()}, applied, kept_};
}

u32 PreparedRow::draw(Bits128 random) {
  if (staged_) return staged_->draw(random);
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
