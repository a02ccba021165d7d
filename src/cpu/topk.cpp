#include "cpu/topk.hpp"

#include <algorithm>
#include <cstring>

#include "cpu/batch.hpp"
#include "cpu/head.hpp"

namespace srt::cpu {
namespace {

/// The keys of every score, by index. Unlike those of a Head, they tell NaN from -inf.
std::span<Key> all_keys(Workspace& workspace, const StoredRow& stored) {
  const std::span<float> scores = workspace.take<float>(stored.size);
  const std::span<Key> keys = workspace.take<Key>(stored.size);
  workspace.passes().widen(stored.dtype, stored.element(0), scores);
  for (u32 index = 0; index < stored.size; ++index)
    keys[index] = key_of_ordinal(ordinal_with_nan_last(scores[index]), index);
  return keys;
}

/// Keys by index, among which are the first k of the order.
std::span<Key> candidates(Workspace& workspace, const StoredRow& stored, u32 k, Ties ties) {
  if (stored.size > k) {
    const RowValues row(workspace, stored);
    Head head(workspace, row);
    head.gather(k, -kLargestFloat, ties == Ties::last);
    if (head.keys().size() >= k) return head.keys();
  }
  return all_keys(workspace, stored);
}

/// The first k keys of the order, or all if there are fewer, as the spec sorts them.
std::span<Key> best_keys(Workspace& workspace, const StoredRow& stored, u32 k, const Spec& spec) {
  const std::span<Key> keys = candidates(workspace, stored, k, spec.ties);
  const u32 count = lesser(k, static_cast<u32>(keys.size()));
  if (spec.sort != Sort::value && count == keys.size()) return keys;

  const Key mirror = spec.ties == Ties::last ? kLastIndex : 0;  // Reverses the order of indices.
  const auto mirrored = [&](Key key) { return key ^ mirror; };
  const std::span<Key> ranked = workspace.take<Key>(stored.size).first(keys.size());
  Key* spare = workspace.take<Key>(stored.size).data();
  std::ranges::transform(keys, ranked.begin(), mirrored);
  if (spec.sort == Sort::value) {
    workspace.passes().arrange(ranked, {0, count}, spare);
    std::ranges::transform(ranked.first(count), keys.begin(), mirrored);
  } else {
    workspace.passes().arrange(ranked, {count - 1, 1}, spare);
    const Key last = ranked[count - 1];
    std::size_t kept = 0;
    for (const Key key : keys) {  // With no branch, since one would often be mispredicted.
      keys[kept] = key;
      kept += mirrored(key) >= last ? 1 : 0;
    }
  }
  return keys.first(count);
}

void select_in_row(Workspace& workspace, const Spec& spec, const TopKParams& params, u32 row) {
  const u32 k = params.k;
  const Span window = params.window(row);
  const StoredRow stored{spec.dtype, Values::logits, params.scores,
                         row * params.row_stride + window.start, window.length};
  const std::span<const Key> keys = best_keys(workspace, stored, k, spec);

  const IndexMap map = params.index_map(row);
  u32 status = 0;
  for (u32 slot = 0; slot < k; ++slot) {
    const i64 index = slot < keys.size() ? map(index_of(keys[slot])) : kNoIndex;
    if (slot < keys.size() && index == kNoIndex) status = kStatusBadParameter;
    write_id(params.indices, params.wide_indices, row * params.index_stride + slot, index);
  }
  report_status(params.status, params.marks, row, status);

  if (params.values == nullptr) return;
  const u32 padding = minus_infinity_word(spec.dtype);
  const auto copy_values = [&](std::size_t bytes) {
    char* out = static_cast<char*>(params.values) + row * params.value_stride * bytes;
    for (u32 slot = 0; slot < k; ++slot) {
      std::memcpy(out + slot * bytes,
                  slot < keys.size() ? stored.element(index_of(keys[slot])) : &padding, bytes);
    }
  };
  // With a constant size, each copy is one instruction.
  spec.dtype == Dtype::f32 ? copy_values(4) : copy_values(2);
}

}  // namespace

void topk(const Spec& spec, const TopKParams& params, const Settings& settings) {
  for_each_row(settings, params.batch, params.columns,
               [&](Workspace& workspace, u32 row) { select_in_row(workspace, spec, params, row); });
}

}  // namespace srt::cpu
