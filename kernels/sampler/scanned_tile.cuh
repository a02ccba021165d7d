// A tile as the scan has loaded it, and its two ways to the values that are ranked.
#pragma once

#include "sampler/row.cuh"

namespace srt::sampler {

/// For a whole warp. Use either `values` or `maxima`, and only once.
template <class AnyRow>
class ScannedTile {
 public:
  using Stored = typename AnyRow::Stored;
  using Octet = typename AnyRow::Octet;

  ScannedTile(AnyRow row, u32 tile, const typename AnyRow::LoadedTile& loaded)
      : row_(row),
        stored_(loaded.stored),
        edits_(Preparer::get().edited_from(word_start(tile))),
        allowed_(loaded.allowed & ~edits_.barred) {}

  /// Whether `maxima` would be slower than `values`. Tuned on an H200.
  bool has_many_edits() const { return __any_sync(warp::kAll, __popc(edited()) > 8); }

  Fragment<Octet> values() {
    mask(allowed_);
    Fragment<Octet> values;
#pragma unroll
    for (u32 i = 0; i < kTileOctets; ++i) values.packs[i] = AnyRow::converted(stored_.packs[i]);
    if constexpr (AnyRow::kWindowed) {
      if (!__any_sync(warp::kAll, edited())) return values;
      const Editor editor = Preparer::get().editor_of(edits_);
#pragma unroll 1
      for (u32 i = 0; i < kTileOctets; ++i) {
        Octet octet = values.packs[0];
        const u32 wanted = octet_bits(allowed_, i) & 0xff;
        editor.of_lane(word_lane(i)).from(place_in_word()).apply(octet, wanted);
#pragma unroll
        for (u32 j = 1; j < kTileOctets; ++j) values.packs[j - 1] = values.packs[j];
        values.packs[kTileOctets - 1] = octet;
      }
    }
    return values;
  }

  /// Gives the maximum of each of the lane's octets. `minimum` is a word of stored logits that
  /// becomes NaN once a value is.
  ///
  /// It puts no edited value in its octet. A lane edits the tokens of its word, and their maximum
  /// joins one of the four octets that they span. No group is smaller than that.
  void maxima(float (&maxima)[kTileOctets], u32& minimum) {
    const bool has_masked = mask(allowed_ & ~edited());
#pragma unroll
    for (u32 i = 0; i < kTileOctets; ++i) {
      const Stored& octet = stored_.packs[i];
      maxima[i] = max_of<Config::kInput>(octet);
#pragma unroll
      for (const u32 word : octet.words) minimum = ptx::packed_min_or_nan<kRowDtype>(minimum, word);
    }
    if (AnyRow::kWindowed && has_masked && __any_sync(warp::kAll, edited()))
      join(maxima, edited_max(minimum));
  }

  /// After `maxima`: the logits as they are stored, but masked.
  const Fragment<Stored>& stored() const { return stored_; }

 private:
  u32 edited() const { return edits_.any() & allowed_; }

  /// Returns whether any token is not among the `kept` bits.
  bool mask(u32 kept) {
    const bool any = AnyRow::kPrepared && __any_sync(warp::kAll, kept != ~0U);
    if (any) {
#pragma unroll
      for (u32 i = 0; i < kTileOctets; ++i)
        stored_.packs[i] = AnyRow::masked({stored_.packs[i], octet_bits(kept, i)});
    }
    return any;
  }

  float edited_max(u32& minimum) const {
    const Editor editor = Preparer::get().editor_of(edits_);
    float largest = -infinity();
#pragma unroll 1
    for (u32 rest = edited(); rest != 0;) {
      const u32 place = 31 - __clz(rest);
      rest ^= 1U << place;
      Packed<1, Dtype::f32> value{{bits_of(row_.raw().at(edits_.first + place))}};
      editor.from(place).apply(value, 1);
      largest = fmaxf(largest, value[0]);
      minimum = isnan(value[0]) ? ~0U : minimum;
    }
    return largest;
  }

  static void join(float (&maxima)[kTileOctets], float word_max) {
#pragma unroll
    for (u32 i = 0; i < kTileOctets; ++i) {
      const float of_word = __shfl_sync(warp::kAll, word_max, word_lane(i));
      maxima[i] = fmaxf(maxima[i], warp::lane() % 4 == i ? of_word : -infinity());
    }
  }

  AnyRow row_;
  Fragment<Stored> stored_;
  EditBits edits_;
  u32 allowed_;  ///< The lane's word.
};

}  // namespace srt::sampler
