// Applying a row's bias and penalties to its logits, from the table of edits.
#pragma once

#include "sampler/bias.cuh"

namespace srt::sampler {

/// The bits of each bitmap, for the tokens from `first` to the next multiple of 32. Those lie in the
/// table's window.
struct EditBits {
  EditBits(const EditTable& table, u32 first_token) : first(first_token) {
    const Bitmaps bitmaps = table.plan().bitmaps;
    const u32* words = edit_words() + table.offset_of(first) / 32;
    seen = Config::kPenalties && bitmaps.seen != 0 ? words[bitmaps.seen] >> first % 32 : 0;
    output = Config::kPenalties && bitmaps.output != 0 ? words[bitmaps.output] >> first % 32 : 0;
    biased = Config::kLogitBias && bitmaps.biased != 0 ? words[bitmaps.biased] >> first % 32 : 0;
  }

  u32 any() const { return seen | output | biased; }

  u32 first;
  u32 seen;
  u32 output;
  u32 biased;
};

/// Edits the tokens that some EditBits describe.
class Editor {
 public:
  Editor(const EditTable& table, const Preparation& preparation, EditBits bits)
      : bits_(bits),
        penalties_(preparation.penalties),
        dense_(preparation.list(ListKind::counts)),
        has_counts_(table.plan().output_ranks != 0) {
    const u32 offset = table.offset_of(bits.first);
    if (bits.biased != 0) {
      biased_ = &cluster::peer(*EditTable::biased_entry(table.biased_ranks().of(offset)),
                               owner_of(bits.first));
    }
    if (Config::kPenalties && has_counts_)
      counts_ = table.plan().counts + table.output_ranks().of(offset);
  }

  /// Edits the logit of the token at places[i] among the bits, if that place's bit is `wanted`. Each
  /// step is taken for all of them and then undone for some, since a branch for each would keep
  /// their loads apart.
  template <u32 kCount>
  void apply(float (&x)[kCount], const u32 (&places)[kCount], u32 wanted) const {
    const auto each = [&](auto visit) {
#pragma unroll
      for (u32 i = 0; i < kCount; ++i) visit(i);
    };
    const auto has = [&](u32 bits, u32 i) { return (bits & wanted & 1U << places[i]) != 0; };
    const auto before = [&](u32 bits, u32 i) { return __popc(bits & ((1U << places[i]) - 1)); };

    if ((bits_.biased & wanted) != 0) {
      u32 entries[kCount];
      each([&](u32 i) { entries[i] = ptx::read_now(biased_ - before(bits_.biased, i)); });
      each([&](u32 i) { x[i] = has(bits_.biased, i) ? biased_entry::value(entries[i]) : x[i]; });
    }
    const u32 history = bits_.seen | bits_.output;
    if ((history & wanted) == 0) return;

    u32 counts[kCount];
    each([&](u32 i) { counts[i] = 1; });
    if (has_counts_)
      each([&](u32 i) { counts[i] = edit_words()[counts_ + before(bits_.output, i)]; });
    each([&](u32 i) { counts[i] = has(bits_.output, i) ? counts[i] : 0; });
    if (dense_.size != 0) {
      each([&](u32 i) {
        const u32 count = dense_count(bits_.first + places[i]);
        counts[i] += has(bits_.seen, i) ? count : 0;
      });
    }
    if (penalties_.read_prompt()) {
      each([&](u32 i) {
        const float repeated = penalties_.repeated(x[i]);
        x[i] = has(history, i) ? repeated : x[i];
      });
    }
    each([&](u32 i) { x[i] = penalties_.counted(x[i], counts[i]); });
  }

 private:
  /// From `output_counts`.
  u32 dense_count(u32 token) const {
    const u32* element =
        static_cast<const u32*>(dense_.ids) + (min(token, dense_.size - 1) << dense_.wide);
    const u32 low = ptx::read_now(element);
    const u32 high = dense_.wide ? ptx::read_now(element + 1) : 0;
    return (token < dense_.size) & is_count(low) & (high == 0) ? low : 0;
  }

  EditBits bits_;
  Penalties penalties_;
  IdList dense_;
  bool has_counts_;
  u32 counts_ = 0;               ///< The place of the first token's entry.
  const u32* biased_ = nullptr;  ///< Its entry, in the block that owns it.
};

}  // namespace srt::sampler
