// Applying a row's bias, penalties and costs of repeats to its logits, from the table of edits.
#pragma once

#include "sampler/repeated_bias.cuh"

namespace srt::sampler {

/// The bits of each bitmap, for the tokens from `first` to the next multiple of 32. Those lie in
/// the table's window.
struct EditBits {
  EditBits(const EditTable& table, u32 first_token) : first(first_token) {
    const EditPlan& plan = table.plan();
    const u32* words = edit_words() + table.offset_of(first) / 32;
    seen = Config::kPenalties && plan.seen != 0 ? words[plan.seen] >> first % 32 : 0;
    output = Config::kPenalties && plan.output != 0 ? words[plan.output] >> first % 32 : 0;
    biased = Config::kLogitBias && plan.biased != 0 ? words[plan.biased] >> first % 32 : 0;
    barred = Config::kBans && plan.barred != 0 ? words[plan.barred] >> first % 32 : 0;
    repeated = plan.has_repeats() ? words[plan.repeated] >> first % 32 : 0;
  }

  /// Those whose value an Editor changes.
  u32 any() const { return seen | output | biased | repeated; }

  u32 first;
  u32 seen;
  u32 output;
  u32 biased;
  u32 barred;
  u32 repeated;
};

/// Edits the tokens that some EditBits describe.
class Editor {
 public:
  Editor(const EditTable& table, const Preparation& preparation, EditBits bits)
      : bits_(bits),
        penalties_(preparation.penalties),
        dense_(preparation.list(ListKind::counts)),
        has_counts_(table.plan().has_counts),
        bias_repeats_(Marks::bias_repeats()) {
    if (bits.biased != 0) biases_ = table.finder(ListKind::bias).entry_of(bits.first);
    if (Config::kPenalties && has_counts_)
      counts_ = table.finder(ListKind::output).entry_of(bits.first);
    if (bits.repeated != 0)
      costs_ = table.finder_of(table.plan().repeated, EditPlan::kGaps).entry_of(bits.first);
  }

  /// The same for the tokens from `place` among the bits on.
  Editor from(u32 place) const {
    Editor rest = *this;
    rest.bits_.first += place;
    rest.bits_.seen >>= place;
    rest.bits_.output >>= place;
    rest.bits_.biased >>= place;
    rest.bits_.repeated >>= place;
    rest.costs_ += __popc(bits_.repeated & ~(~0U << place));
    rest.counts_ += __popc(bits_.output & ~(~0U << place));
    rest.biases_ += __popc(bits_.biased & ~(~0U << place));
    return rest;
  }

  /// Another lane's. For a whole warp.
  Editor of_lane(u32 lane) const {
    Editor other = *this;
    const auto take = [&](u32& word) { word = __shfl_sync(warp::kAll, word, lane); };
    take(other.bits_.first);
    if constexpr (Config::kPenalties) {
      take(other.bits_.seen);
      take(other.bits_.output);
      take(other.counts_);
    }
    if constexpr (Config::kLogitBias) {
      take(other.bits_.biased);
      take(other.biases_);
    }
    if constexpr (kRepeats) {
      take(other.bits_.repeated);
      take(other.costs_);
    }
    return other;
  }

  /// Edits the logits of the first kCount tokens, if their own bit is in `wanted`. Each step is
  /// taken for them all before the next, so that their loads overlap.
  template <u32 kCount>
  void apply(Packed<kCount, Dtype::f32>& logits, u32 wanted) const {
    const auto change = [&](u32 bits, auto value_of) {
#pragma unroll
      for (u32 i = 0; i < kCount; ++i) {
        if (((bits & wanted) >> i & 1) != 0) logits.words[i] = bits_of(value_of(logits[i], i));
      }
    };
    if ((bits_.biased & wanted) != 0) {
      u32 entries[kCount] = {};
      read_entries(biases_, bits_.biased, entries);
      change(bits_.biased, [&](float x, u32 i) {
        return bias_repeats_ ? RepeatedBias::value_in(entries[i]) : x + float_of(entries[i]);
      });
    }
    if (const u32 history = bits_.seen | bits_.output;
        Config::kPenalties && (kCount == 1 || (history & wanted) != 0)) {
      u32 counts[kCount];
#pragma unroll
      for (u32 i = 0; i < kCount; ++i) counts[i] = bits_.output >> i & 1;
      if (has_counts_) read_entries(counts_, bits_.output, counts);
      if (dense_.size != 0) add_dense_counts(counts);
      if (penalties_.read_prompt()) repeat(logits, history & wanted);
      change(~0U, [&](float x, u32 i) { return penalties_.counted(x, counts[i]); });
    }
    if (kRepeats && (bits_.repeated & wanted) != 0) {
      u32 entries[kCount] = {};
      read_entries(costs_, bits_.repeated, entries);
      change(bits_.repeated, [&](float x, u32 i) { return less_cost(x, float_of(entries[i])); });
    }
  }

 private:
  /// One at a time, since a division is long and few tokens need one.
  template <u32 kCount>
  void repeat(Packed<kCount, Dtype::f32>& logits, u32 bits) const {
#pragma unroll 1
    for (; bits != 0; bits = kCount == 1 ? 0 : bits & (bits - 1)) {
      const u32 bit = kCount == 1 ? 1 : bits & -bits;
      const u32 word = bits_of(penalties_.repeated(logits.selected(bit)));
#pragma unroll
      for (u32 i = 0; i < kCount; ++i)
        logits.words[i] = (bit >> i & 1) != 0 ? word : logits.words[i];
    }
  }

  /// Gives the next entry to each token that has its bit.
  template <u32 kCount>
  static void read_entries(u32 next, u32 bits, u32 (&entries)[kCount]) {
#pragma unroll
    for (u32 i = 0; i < kCount; ++i) {
      if ((bits >> i & 1) != 0) entries[i] = edit_word(next++);
    }
  }

  /// From `output_counts`, which may be shorter than the vocabulary.
  template <u32 kCount>
  void add_dense_counts(u32 (&counts)[kCount]) const {
    const u32 left = min(dense_.size - min(bits_.first, dense_.size), kCount);
    const u32 bits = bits_.seen & ~(~0U << left);
    const u32* first = static_cast<const u32*>(dense_.ids) + (bits_.first << dense_.wide);
    u32 own[kCount];
    if (dense_.wide) {
#pragma unroll
      for (u32 i = 0; i < kCount; ++i) {
        const uint2 pair = (bits >> i & 1) != 0
                               ? ptx::load(reinterpret_cast<const uint2*>(first) + i)
                               : uint2{0, 0};
        own[i] = pair.y == 0 ? pair.x : 0;
      }
    } else {
#pragma unroll
      for (u32 i = 0; i < kCount; ++i) own[i] = (bits >> i & 1) != 0 ? ptx::load(first + i) : 0;
    }
#pragma unroll
    for (u32 i = 0; i < kCount; ++i) counts[i] += own[i] <= kMostOutputTokens ? own[i] : 0;
  }

  EditBits bits_;
  Penalties penalties_;
  IdList dense_;
  bool has_counts_;
  bool bias_repeats_;
  u32 counts_ = 0;  ///< The place of the first token's entry, as are the next two.
  u32 biases_ = 0;
  u32 costs_ = 0;
};

}  // namespace srt::sampler
