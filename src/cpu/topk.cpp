#include "cpu/topk.hpp"

#include <algorithm>
#include <cstring>

#include "core/order.hpp"
#include "cpu/ieee.hpp"
#include "cpu/row.hpp"

namespace srt::cpu {
namespace {

/// The first k keys of the order, or all if there are fewer.
std::vector<Key> best_keys(const std::vector<float>& scores, const Spec& spec) {
  const Key mirror = spec.ties == Ties::last ? kLastIndex : 0;  // Reverses the order of indices.
  std::vector<Key> keys(scores.size());
  for (u32 index = 0; index < keys.size(); ++index)
    keys[index] = key_of_ordinal(ordinal_with_nan_last(scores[index]), index) ^ mirror;
  if (keys.size() > spec.k) {
    std::ranges::nth_element(keys, keys.begin() + spec.k, std::greater{});
    keys.resize(spec.k);
  }
  if (spec.sort == Sort::value) std::ranges::sort(keys, std::greater{});
  for (Key& key : keys) key ^= mirror;
  if (spec.sort != Sort::value) std::ranges::sort(keys, {}, index_of);
  return keys;
}

void select_in_row(const Spec& spec, const TopKParams& params, u32 row) {
  const Span window = params.window(row);
  const u64 offset = row * params.row_stride + window.start;
  const std::vector<Key> keys =
      best_keys(read_row(spec.dtype, params.scores, offset, window.length), spec);

  const IndexMap map = params.index_map(row);
  const u64 bytes = size_of(spec.dtype);
  const u32 padding = minus_infinity_word(spec.dtype);
  u32 status = 0;
  for (u32 slot = 0; slot < spec.k; ++slot) {
    i64 index = kNoIndex;
    const void* value = &padding;
    if (slot < keys.size()) {
      index = map(index_of(keys[slot]));
      value = static_cast<const char*>(params.scores) + (offset + index_of(keys[slot])) * bytes;
      if (index == kNoIndex) status = kStatusBadParameter;
    }
    write_id(params.indices, params.wide_indices, row * params.index_stride + slot, index);
    if (params.values != nullptr)
      std::memcpy(static_cast<char*>(params.values) + (row * params.value_stride + slot) * bytes,
                  value, bytes);
  }
  report_status(params.status, params.marks, row, status);
}

}  // namespace

void topk(const Spec& spec, const TopKParams& params) {
  const IeeeArithmetic arithmetic;
  for (u32 row = 0; row < params.batch; ++row) select_in_row(spec, params, row);
}

}  // namespace srt::cpu
