// Every output that describes a distribution, and seeded batches that ask for them.
#pragma once

#include "tests/support/bans.hpp"
#include "tests/support/request_batch.hpp"

namespace srt::test {

struct Widths {
  std::int32_t top = 0;
  std::int32_t kept = 0;
  bool ranks_ties = false;
};

/// Those that a spec has, for `rows` distributions with `tokens_each` logprobs and ranks.
struct Reported {
  Reported(const sampling_rt::Spec& spec, Widths widths, std::size_t rows, SampleArgs& args,
           std::size_t tokens_each = 1) {
    const auto sized = [&](auto& output, std::size_t each) {
      output.assign(rows * each, 7);
      return output.empty() ? nullptr : output.data();
    };
    const auto floats = [&](Bits& output, std::size_t each) {
      return reinterpret_cast<float*>(sized(output, each));
    };
    if (spec.logprobs != SAMPLING_RT_LOGPROBS_NONE) {
      args.logprob = floats(logprobs, tokens_each);
      args.rank = sized(ranks, tokens_each);
      args.top_count = widths.top;
      args.top_ids = sized(top_ids, static_cast<std::size_t>(widths.top));
      args.top_logprobs = floats(top_logprobs, static_cast<std::size_t>(widths.top));
      args.rank_counts_ties = widths.ranks_ties ? 1 : 0;
    }
    if (spec.entropy != 0) args.entropy = floats(entropies, 1);
    if (spec.kept == 0) return;
    args.kept_count = sized(kept_counts, 1);
    args.kept_width = widths.kept;
    args.kept_ids = sized(kept_ids, static_cast<std::size_t>(widths.kept));
    args.kept_bitmask = sized(kept_masks, static_cast<std::size_t>(spec.vocab + 31) / 32);
  }

  /// The first output that is not the other's, and where; or else nothing.
  [[nodiscard]] std::string difference(const Reported& other) const {
    std::string found;
    const auto compare = [&](const char* name, const auto& own, const auto& expected) {
      const auto at = std::ranges::mismatch(own, expected).in1 - own.begin();
      if (found.empty() && own != expected) found = name + (" at " + std::to_string(at));
    };
    compare("logprobs", logprobs, other.logprobs);
    compare("ranks", ranks, other.ranks);
    compare("top_ids", top_ids, other.top_ids);
    compare("top_logprobs", top_logprobs, other.top_logprobs);
    compare("entropies", entropies, other.entropies);
    compare("kept_counts", kept_counts, other.kept_counts);
    compare("kept_ids", kept_ids, other.kept_ids);
    compare("kept_masks", kept_masks, other.kept_masks);
    return found;
  }

  Bits logprobs;
  Ids ranks;
  Ids top_ids;
  Bits top_logprobs;
  Bits entropies;
  Ids kept_counts;
  Ids kept_ids;
  Bits kept_masks;
};

/// The first three are for the emulator. The last is read in windows.
inline std::vector<Combination> reporting_combinations() {
  constexpr auto kRaw = SAMPLING_RT_LOGPROBS_RAW;
  constexpr auto kScaled = SAMPLING_RT_LOGPROBS_SCALED;
  constexpr auto kProcessed = SAMPLING_RT_LOGPROBS_PROCESSED;
  constexpr unsigned kBoth = kEntropy | kKept;
  return {{Dtype::bf16, 9001, kAll | kBans | kBoth, kScaled, 300},
          {Dtype::f32, 20000, kBoth, kProcessed, 0, 4 * kRowKinds, "llamacpp"},
          {Dtype::f16, 12345, kEntropy, kRaw, 0},
          {Dtype::bf16, 50257, kEntropy, kScaled, 0, 3 * kRowKinds, "llamacpp"},
          {Dtype::f32, 9000, kProbs | kBans | kBoth, kScaled, 0},
          {Dtype::bf16, 9000, kProbs | kBoth, kProcessed, 0, 6 * kRowKinds, "joint", true},
          {Dtype::f16, 111, kMask | kKept, SAMPLING_RT_LOGPROBS_NONE, 0},
          {Dtype::bf16, 151936, kAll | kBans | kBoth, kRaw, 2048, 2 * kRowKinds, "vllm"},
          {Dtype::bf16, 1 << 20, kAll | kBans | kBoth, kProcessed, 5000, 6}};
}

struct ReportingBatch : RequestBatch {
  ReportingBatch(const Combination& wanted, std::uint64_t seed)
      : RequestBatch(wanted, seed), bans(requests, wanted.rows, wanted.vocab, random) {
    spec = with_logprobs;
    spec.bans = (wanted.features & kBans) != 0 ? 1 : 0;
    spec.entropy = (wanted.features & kEntropy) != 0 ? 1 : 0;
    spec.kept = (wanted.features & kKept) != 0 ? 1 : 0;
    for (std::int64_t& position : parameters.positions) position &= 3;
    if (spec.bans != 0) bans.fill(spec, args);
    args.logits = logits.data.data();
    args.batch = logits.rows;
  }

  [[nodiscard]] std::size_t rows() const { return static_cast<std::size_t>(logits.rows); }

  [[nodiscard]] std::pair<Drawn, Reported> sampled(Route route, Widths widths) const {
    SampleArgs own = args;
    Reported reported(spec, widths, rows(), own);
    return {sample(route, logits, spec, own), std::move(reported)};
  }

  VariedBans bans;
};

}  // namespace srt::test
