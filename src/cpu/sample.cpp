#include "cpu/sample.hpp"

#include <algorithm>
#include <functional>

#include "cpu/ieee.hpp"
#include "cpu/row.hpp"

namespace srt::cpu {
namespace {

/// For each draw of a row, once its tokens are known.
void write_logprobs(const SampleParams& params, u32 row, std::span<const u32> tokens, bool empty,
                    const std::vector<float>& values, const Distribution<Weigher>& distribution) {
  std::vector<Key> keys;
  for (u32 token = 0; token < values.size(); ++token) {
    if (distribution.last().keeps(values[token], token))
      keys.push_back(key_of(values[token], token));
  }
  std::vector<Key> first(std::min<std::size_t>(params.logprobs.top_count, keys.size()));
  std::ranges::partial_sort_copy(keys, first, std::greater{});
  // Only the keys from the last chosen one up have a say in the ranks.
  const auto key_at = [&](u32 token) { return key_of(values[token], token); };
  const Key last = key_at(std::ranges::min(tokens, {}, key_at));
  std::erase_if(keys, [&](Key key) { return key < last; });
  if (tokens.size() > 1) std::ranges::sort(keys, std::greater{});
  u32 output = row * params.draws;
  for (const u32 token : tokens) {
    params.write_chosen(output, empty ? -infinity() : distribution.log_probability(values[token]),
                        empty ? -1 : std::ranges::partition_point(keys, [&](Key key) {
                                       return key >= key_at(token);
                                     }) - keys.begin());
    for (u32 place = 0; place < params.logprobs.top_count; ++place) {
      const bool used = place < first.size();
      params.write_top(output, place, used ? i64{index_of(first[place])} : -1,
                       used ? distribution.log_probability(value_of(first[place])) : -infinity());
    }
    ++output;
  }
}

}  // namespace

void sample(const Spec& spec, const SampleParams& params) {
  const IeeeArithmetic arithmetic;
  for (u32 row = 0; row < params.batch; ++row) {
    PreparedRow prepared(spec, params, row);
    params.report(row, prepared.status());
    std::vector<u32> tokens(params.draws);
    for (u32 draw = 0; draw < params.draws; ++draw) {
      tokens[draw] = prepared.draw(params.random(row, draw), params.draw_version);
      params.write_token(row, draw, tokens[draw]);
    }
    if (!params.logprobs.wanted()) continue;
    if (spec.logprobs == Logprobs::processed) {
      write_logprobs(params, row, tokens, prepared.empty(), prepared.values(),
                     prepared.distribution());
    } else {
      const RowValues raw(spec.dtype, spec.input, params.logits,
                          params.source(row).index * params.row_stride, spec.vocab);
      write_logprobs(params, row, tokens, prepared.empty(), raw.values, whole_distribution(raw));
    }
  }
}

void filter(const Spec& spec, const FilterParams& params) {
  const IeeeArithmetic arithmetic;
  const Dtype dtype = params.f32_out ? Dtype::f32 : spec.dtype;
  for (u32 row = 0; row < params.batch; ++row) {
    const PreparedRow prepared(spec, params, row);
    params.report(row, prepared.status());
    const Distribution<Weigher> distribution = prepared.distribution();
    for (u32 token = 0; token < spec.vocab; ++token) {
      const float x = prepared.values()[token];
      const float y = spec.output == Values::probs
                          ? distribution.probability(x, token)
                          : distribution.logit(x, token, largest_of(dtype));
      const u64 at = row * params.out_stride + token;
      if (dtype == Dtype::f32) {
        static_cast<float*>(params.out)[at] = y;
      } else {
        static_cast<u16*>(params.out)[at] = dtype == Dtype::f16 ? f32_to_f16(y) : f32_to_bf16(y);
      }
    }
  }
}

}  // namespace srt::cpu
