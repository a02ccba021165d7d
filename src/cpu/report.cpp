#include "cpu/report.hpp"

#include <algorithm>
#include <array>

namespace srt::cpu {
namespace {

i64 id_in(std::span<const Key> keys, u32 place) {
  return place < keys.size() ? i64{index_of(keys[place])} : -1;
}

}  // namespace

RowReport::RowReport(Workspace& workspace, const Spec& spec, const ReportParams& params,
                     const PreparedRow& prepared, u64 offset, u32 tokens)
    : passes_(workspace.passes()),
      params_(params),
      prepared_(prepared),
      row_(&prepared.rest()),
      weighting_(prepared.weighting()) {
  if (params.kept.wanted()) describe_kept_set(workspace);
  if (!params.logprobs.wanted) return;
  const bool raw = spec.logprobs == Logprobs::raw;
  if (raw && prepared.row().edited())
    raw_.emplace(workspace, StoredRow{spec.dtype, spec.input, params.logits, offset, spec.vocab});
  u64 moment = 0;
  if (is_uncut(spec.logprobs)) {
    row_ = raw_ ? &*raw_ : &prepared.row();
    moment = weigh_whole_row(workspace, raw ? 1 : prepared.temperature());
  } else if (params.logprobs.needs_entropy) {
    moment = moment_of_kept();
  }
  if (params.logprobs.needs_entropy && row().max() > -infinity())
    entropy_ = weighting_.distribution().entropy(moment);
  first_ = Head(workspace, row()).first(params.logprobs.top_count, weighting_.kept.last);
  constexpr u32 kPassesPerSort = 256;
  if (params.logprobs.rank != nullptr && tokens > kPassesPerSort)
    all_ = Head(workspace, row()).first(row().size(), weighting_.kept.last);
}

void RowReport::write_row(u32 output) const {
  const Distribution<Weigher> distribution = weighting_.distribution();
  for (u32 place = 0; place < params_.logprobs.top_count; ++place) {
    params_.write_top(output, place, id_in(first_, place),
                      place < first_.size() ? distribution.log_probability(value_of(first_[place]))
                                            : -infinity());
  }
  params_.write_entropy(output, entropy_);
  params_.write_kept_count(output, kept_count_);
  for (u32 place = 0; place < params_.kept.width; ++place)
    params_.write_kept_id(output, place, id_in(first_kept_, place));
  if (u32* mask = params_.kept_mask(output, row().size()); mask != nullptr)
    std::copy_n(kept_mask_.begin(), divide_up(row().size(), 32U), mask);
}

void RowReport::write_token(u32 output, u32 token) const {
  if (!params_.logprobs.wanted) return;
  const float value = value_at(token);
  if (value == -infinity()) return params_.write_without_token(output, token);
  const Key ranked = rank_key(params_, value, token, weighting_.kept.last);
  params_.write_chosen(output, weighting_.distribution().log_probability(value),
                       params_.logprobs.rank == nullptr ? 0 : rank_of(ranked));
}

u32 RowReport::rank_of(Key key) const {
  if (all_.empty()) return count_up_to(passes_, row(), Boundary::at(key));
  return static_cast<u32>(std::ranges::upper_bound(all_, key, std::greater{}) - all_.begin());
}

float RowReport::value_at(u32 id) const {
  const bool possible = !prepared_.empty() && id < row().size() &&
                        Boundary::at(weighting_.kept.last).keeps(row()[id], id);
  return possible ? row()[id] : -infinity();
}

void RowReport::describe_kept_set(Workspace& workspace) {
  const Boundary last = Boundary::at(weighting_.kept.last);
  kept_count_ = count_up_to(passes_, row(), last);
  first_kept_ = Head(workspace, row()).first(params_.kept.width, weighting_.kept.last);
  if (params_.kept.mask == nullptr) return;
  constexpr std::size_t kTileWords = kTileTokens / 32;
  kept_mask_ = workspace.take<u32>(row().tiles() * kTileWords);
  std::ranges::fill(kept_mask_, 0);
  for (u32 index = 0; index < row().tiles(); ++index) {
    if (row().tile_max(index) < last.value) continue;
    passes_.mark_kept(row().tile(index), index * kTileTokens, last,
                      &kept_mask_[index * kTileWords]);
  }
}

u64 RowReport::weigh_whole_row(Workspace& workspace, float temperature) {
  const InverseTemperature inv_temp = InverseTemperature::of(temperature);
  weighting_ = {{inv_temp, row().max(), row().input()}, temperature, {last_key(), 0}};
  if (!is_finite(row().max())) {
    const u64 at_max = count_up_to(passes_, row(), {row().max(), kLastIndex});
    weighting_.kept.mass = at_max * static_cast<u64>(kFullWeight);
    return 0;
  }
  const std::optional<Tiles>& summed = prepared_.tiles();
  const bool reusable = !raw_ && summed && summed->inv_temp() == inv_temp;
  const Tiles tiles = reusable ? *summed : Tiles(workspace, row(), inv_temp);
  weighting_.kept.mass = tiles.mass();
  return params_.logprobs.needs_entropy ? tiles.moment() : 0;
}

u64 RowReport::moment_of_kept() const {
  const Key last = weighting_.kept.last;
  std::array<Key, kTileTokens> keys;
  u64 moment = 0;
  for (u32 index = 0; index < row().tiles(); ++index) {
    if (row().tile_max(index) < value_of(last)) continue;
    Key* end = keys.data() +
               passes_.gather(row().tile(index), index * kTileTokens, value_of(last), keys.data());
    end = std::remove_if(keys.data(), end, [&](Key key) { return key < last; });
    moment += passes_.moment_of({keys.data(), end}, weighting_.weigher);
  }
  return moment;
}

}  // namespace srt::cpu
