#include "cpu/report.hpp"

#include <algorithm>
#include <functional>

namespace srt::cpu {
namespace {

std::vector<Key> keys_up_to(const std::vector<float>& values, Boundary last) {
  std::vector<Key> keys;
  for (u32 token = 0; token < values.size(); ++token) {
    if (last.keeps(values[token], token)) keys.push_back(key_of(values[token], token));
  }
  return keys;
}

std::vector<Key> first_of(const std::vector<Key>& keys, u32 count) {
  std::vector<Key> first(std::min<std::size_t>(count, keys.size()));
  std::ranges::partial_sort_copy(keys, first, std::greater{});
  return first;
}

i64 id_in(const std::vector<Key>& keys, u32 place) {
  return place < keys.size() ? i64{index_of(keys[place])} : -1;
}

}  // namespace

RowReport::RowReport(const Spec& spec, const ReportParams& params, const PreparedRow& prepared,
                     u64 offset)
    : params_(params), prepared_(prepared), distribution_(prepared.distribution()) {
  if (params.kept.wanted()) {
    const std::vector<Key> kept = keys_up_to(prepared.values(), distribution_.last());
    kept_count_ = static_cast<u32>(kept.size());
    first_kept_ = first_of(kept, params.kept.width);
    kept_mask_.resize(divide_up(spec.vocab, 32U));
    for (const Key key : kept) kept_mask_[index_of(key) / 32] |= 1U << index_of(key) % 32;
  }
  if (!params.logprobs.wanted) return;
  if (spec.logprobs == Logprobs::raw)
    raw_.emplace(spec.dtype, spec.input, params.logits, offset, spec.vocab);
  if (is_uncut(spec.logprobs))
    distribution_ = whole_distribution(described(), raw_ ? 1 : distribution_.temperature());
  if (params.logprobs.needs_entropy && described().max > -infinity())
    entropy_ = distribution_.entropy(moment(is_uncut(spec.logprobs)));
  if (params.logprobs.top_count != 0)
    first_ = first_of(keys_up_to(values(), distribution_.last()), params.logprobs.top_count);
}

void RowReport::write_row(u32 output) const {
  for (u32 place = 0; place < params_.logprobs.top_count; ++place) {
    params_.write_top(output, place, id_in(first_, place),
                      place < first_.size() ? distribution_.log_probability(value_of(first_[place]))
                                            : -infinity());
  }
  params_.write_entropy(output, entropy_);
  params_.write_kept_count(output, kept_count_);
  for (u32 place = 0; place < params_.kept.width; ++place)
    params_.write_kept_id(output, place, id_in(first_kept_, place));
  if (u32* mask = params_.kept_mask(output, static_cast<u32>(values().size())); mask != nullptr)
    std::ranges::copy(kept_mask_, mask);
}

void RowReport::write_tokens(u32 first_output, std::span<const u32> tokens) const {
  if (!params_.logprobs.wanted) return;
  const Boundary last = distribution_.last();
  const auto ranked = [&](u32 token) {
    return rank_key(params_, value_at(token), token, key_of(last.value, last.index));
  };
  // Only the keys from the last of these up have a say in the ranks.
  Key lowest = key_of(infinity(), 0);
  for (const u32 token : tokens) {
    if (value_at(token) > -infinity()) lowest = lesser(lowest, ranked(token));
  }
  std::vector<Key> keys = keys_up_to(values(), Boundary::at(lowest));
  if (tokens.size() > 1) std::ranges::sort(keys, std::greater{});
  u32 output = first_output;
  for (const u32 token : tokens) {
    if (value_at(token) == -infinity()) {
      params_.write_without_token(output++, token);
      continue;
    }
    const auto end =
        std::ranges::partition_point(keys, [&](Key key) { return key >= ranked(token); });
    params_.write_chosen(output++, distribution_.log_probability(values()[token]),
                         end - keys.begin());
  }
}

float RowReport::value_at(u32 id) const {
  const bool possible =
      !prepared_.empty() && id < values().size() && distribution_.last().keeps(values()[id], id);
  return possible ? values()[id] : -infinity();
}

u64 RowReport::moment(bool uncut) const {
  const RowValues& row = described();
  const Weigher weigher{InverseTemperature::of(distribution_.temperature()), row.max,
                        Input::of(row.kind)};
  if (uncut) return is_finite(row.max) ? Tiles(row.values, weigher).moment() : 0;
  u64 moment = 0;
  for (const Key key : keys_up_to(row.values, distribution_.last()))
    moment += weigher.moment(value_of(key));
  return moment;
}

}  // namespace srt::cpu
