#include "cpu/shards.hpp"

#include <algorithm>
#include <cstring>

#include "core/settlement.hpp"
#include "cpu/batch.hpp"

namespace srt::cpu {
namespace {

/// The Lanes of a Settlement.
struct OneLane {
  static constexpr u32 kCount = 1;

  static u32 own() { return 0; }
  static auto sum(auto x) { return x; }
  static u64 inclusive_sum(u64 x) { return x; }
  static void set_bits(u32* word, u32 bits) { *word |= bits; }
};

/// The same call, but with every row reading a copy of this one. Another rank's tokens are zeros.
template <class Params>
Params with_joined_row(Workspace& workspace, const Spec& spec, const Sharded<Params>& params,
                       u32 row) {
  const std::size_t bytes = size_of(spec.dtype);
  const std::span<char> joined = workspace.take<char>(spec.vocab * bytes);
  for (u32 rank = 0; rank < params.shards.ranks; ++rank) {
    const Segment segment = params.shards.segment(params, row, rank, size_of(spec.dtype));
    const std::size_t start = lesser(segment.start, spec.vocab) * bytes;
    const std::size_t size = lesser(segment.end, spec.vocab) * bytes - start;
    if (segment.base == nullptr) {
      std::fill_n(joined.data() + start, size, 0);
    } else if (size != 0) {
      std::memcpy(joined.data() + start, segment.base + start, size);
    }
  }
  Params copy = params;
  copy.logits = joined.data();
  copy.row_stride = 0;
  return copy;
}

/// The row's own mask, less the tokens of other ranks.
Preparation within(Workspace& workspace, Preparation preparation, Span present, u32 vocab) {
  const std::span<u32> mask = workspace.take<u32>(divide_up(vocab, 32U));
  for (u32 word = 0; word < mask.size(); ++word) {
    mask[word] = bits_within(present, 32 * word) &
                 (word < preparation.mask_words ? preparation.mask[word] : preparation.past_mask());
  }
  preparation.mask = mask.data();
  preparation.mask_words = static_cast<u32>(mask.size());
  return preparation;
}

void nominate(Workspace& workspace, const Spec& spec, const Sharded<SampleParams>& params,
              u32 row) {
  const ShardParams& shards = params.shards;
  const RowInputs inputs = params.inputs_at(row);
  const void* logits = with_joined_row(workspace, spec, params, row).logits;
  const RowValues values(workspace, {spec.dtype, spec.input, logits, 0, spec.vocab},
                         within(workspace, inputs.preparation, shards.present(), spec.vocab),
                         inputs.bans, inputs.history);
  const PreparedRow prepared(
      workspace, spec, values,
      inputs.invalid ? greedy_request(true)
                     : shards.nomination(request_of(params, inputs.slot, spec.chain, spec.vocab)));
  const std::span<const Key> keys =
      Head(workspace, values).first(shards.top_k_bound, prepared.weighting().kept.last);

  u64* nominees = shards.own_nominees(row);
  nominees[kNomineeStatus] = prepared.status();
  nominees[kNomineeSeed] = params.random(row, 0).seed;
  std::fill_n(nominees + kNomineeKeys, shards.top_k_bound, 0);
  std::ranges::copy(keys, nominees + kNomineeKeys);
}

void settle(Workspace& workspace, const Spec& spec, const Sharded<SampleParams>& params, u32 row) {
  const u32 bound = params.shards.top_k_bound;
  const std::span<Key> merged = workspace.take<Key>(kMaxTopKBound).first(bound);
  std::ranges::fill(merged, 0);
  merge_nominees(params.shards, row, merged.data());
  const u32 status = nominated_status(params.shards, row);
  const Request request = (status & kStatusBadParameter) != 0
                              ? greedy_request(true)
                              : request_of(params, params.slot(row), spec.chain, spec.vocab);
  params.report(row, status | (merged[0] == 0 ? kStatusEmpty : 0));
  const Settlement<OneLane, Weigher> settlement(merged.data(), bound,
                                                {{}, 0, Input::of(spec.input)});
  for (u32 output = row * params.draws; output < (row + 1) * params.draws; ++output) {
    if (u32* mask = params.kept_mask(output, spec.vocab); mask != nullptr)
      std::fill_n(mask, divide_up(spec.vocab, 32U), 0);
    settlement.draw(params, output, request, spec.chain, spec.ties, spec.vocab);
  }
}

/// A pass of the route by rows. `work` does the call for one row.
template <class Params, class Work>
void run_by_rows(const Spec& spec, const Sharded<Params>& params, const Settings& settings,
                 Work work) {
  const Span rows = params.shards.rows;
  if (params.shards.pass == ShardPass::spread) {
    for (u32 row = 0; row < rows.length; ++row) params.shards.spread(params, row);
    return;
  }
  for_each_row(settings, rows.length, spec.vocab, [&](Workspace& workspace, u32 own) {
    const u32 row = rows.start + own;
    work(workspace, spec, with_joined_row(workspace, spec, params, row), row);
  });
}

}  // namespace

void run_pass(const Spec& spec, const Sharded<SampleParams>& params, const Settings& settings) {
  const ShardParams& shards = params.shards;
  if (shards.pass == ShardPass::nominate) {
    for_each_row(settings, params.batch, spec.vocab,
                 [&](Workspace& workspace, u32 row) { nominate(workspace, spec, params, row); });
  } else if (shards.pass == ShardPass::settle) {
    for_each_row(settings, params.batch, u64{shards.ranks} * shards.top_k_bound,
                 [&](Workspace& workspace, u32 row) { settle(workspace, spec, params, row); });
  } else {
    run_by_rows(spec, params, settings, sample_row);
  }
}

void run_pass(const Spec& spec, const Sharded<ScoreParams>& params, const Settings& settings) {
  run_by_rows(spec, params, settings, score_row);
}

}  // namespace srt::cpu
