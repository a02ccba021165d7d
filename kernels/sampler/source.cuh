// Where a row's stored values come from. A source is a Reader, whose packs have the dtype kType.
#pragma once

#include "device/reader.cuh"
#include "sampler/segments.cuh"

namespace srt::sampler {

/// Tokens past the first kWidth read as masked.
template <Dtype kType, Values kValues, u32 kWidth = kVocab>
struct Vocabulary {
  static constexpr u32 kOutside = kValues == Values::probs ? 0 : minus_infinity_word(kType);

  static constexpr bool kOftenMisaligned = kWidth % 8 != 0;

  static bool contains(u32 token) { return token < kWidth; }
  static bool contains(u32 first, u32 i) { return first < (kWidth + 7 - i) / 8 * 8; }
  static bool has_pack(u32 first) { return first < kWidth; }
  static bool has_vectors(const char* base, u32 /*first*/, u32 end) {
    return reinterpret_cast<u64>(base) % 16 == 0 && (kWidth % 8 == 0 || end <= kWidth);
  }
};

template <Dtype kStored, Values kValues, u32 kWidth>
struct PlainSource : Reader<Vocabulary<kStored, kValues, kWidth>, kStored> {
  static constexpr Dtype kType = kStored;

  /// Working the address out again before each load would cost 0.6% on an H100.
  PlainSource(const void* rows, u64 offset, bool /*of_draft*/ = false)
      : PlainSource::Reader(ptx::opaque(static_cast<const char*>(rows) + offset * size_of(kType)),
                            {}) {}
};

/// A sharded row, wherever Segments says that it lies. Another rank's tokens read as masked.
class SegmentedSource {
  struct Extent : Vocabulary<kDtype, Config::kInput> {
    static constexpr bool kOftenMisaligned = false;  ///< That code may read beside a segment.
  };
  using Part = Reader<Extent>;
  static constexpr u32 kOutside = Extent::kOutside;

 public:
  static constexpr Dtype kType = kDtype;
  using Octet = Part::Octet;

  SegmentedSource(const void* /*rows*/, u64 /*offset*/, bool /*of_draft*/ = false) {}

  u32 element(u32 token) const {
    const char* base = holding(token).base;
    return base != nullptr ? Part(base, {}).element(token) : kOutside >> (32 - 8 * kElementBytes);
  }

  float at(u32 token) const { return unpack(element(token), 0); }

  Octet octet(u32 first) const {
    const Segment segment = holding(first);
    Octet octet;
#pragma unroll
    for (u32& word : octet.words) word = kOutside;
    if (segment.end - first >= Octet::kTokens)
      return segment.base != nullptr ? Part(segment.base, {}).octet(first) : octet;
#pragma unroll 1
    for (u32 token = first; token < first + Octet::kTokens; ++token) {
      const u32 next = element(token);
#pragma unroll
      for (u32 i = 0; i < Octet::kWords; ++i) {
        const u32 above = i + 1 < Octet::kWords ? octet.words[(i + 1) % Octet::kWords] : next;
        octet.words[i] = kElementBytes == 4 ? above : __funnelshift_r(octet.words[i], above, 16);
      }
    }
    return octet;
  }

  template <class Pack>
  Fragment<Pack> tile(u32 tile) const {
    const Segment segment = holding(tile * kTileTokens);
    if (segment.base != nullptr && segment.end >= lesser((tile + 1) * kTileTokens, kVocab))
      return Part(segment.base, {}).tile<Pack>(tile);
    Fragment<Pack> fragment;
#pragma unroll
    for (u32 i = 0; i < fragment.kPacks; ++i)
      fragment.packs[i] = octet(fragment.first_token(tile, i));
    return fragment;
  }

  void prefetch(u32 token) const {
    if (const char* base = holding(token).base; base != nullptr) Part(base, {}).prefetch(token);
  }

  /// It has none of its own.
  const void* address(u32 /*token*/) const { return nullptr; }

 private:
  static Segment holding(u32 token) {
    return token < kVocab ? Segments::get().holding(token) : Segment{nullptr, kVocab, ~0U};
  }
};

template <bool kSharded = Config::kSharded>
struct Target {
  using Source = PlainSource<kDtype, Config::kInput, kVocab>;
};

template <>
struct Target<true> {
  using Source = SegmentedSource;
};

constexpr u32 kDraftVocab = Config::kDraftVocab != 0 ? Config::kDraftVocab : kVocab;

using TargetSource = Target<>::Source;
using DraftSource = PlainSource<Config::kDraftDtype, Config::kDraft, kDraftVocab>;

/// Either of the two, so that one copy of the sampler serves both. Where their dtypes differ it
/// gives f32, to which every dtype converts exactly.
class EitherSource {
 public:
  static constexpr Dtype kType = Config::kDraftDtype == kDtype ? kDtype : Dtype::f32;

  EitherSource(const void* rows, u64 offset, bool of_draft)
      : base_(of_draft ? DraftSource(rows, offset).address(0)
                       : TargetSource(rows, offset).address(0)),
        of_draft_(of_draft) {}

  float at(u32 token) const { return of_draft_ ? draft().at(token) : target().at(token); }

  Packed<8, kType> octet(u32 first) const {
    return of_draft_ ? widened(draft().octet(first)) : widened(target().octet(first));
  }

  template <class Pack>
  Fragment<Pack> tile(u32 tile) const {
    return of_draft_ ? tile_of<Pack>(draft(), tile) : tile_of<Pack>(target(), tile);
  }

  void prefetch(u32 token) const { of_draft_ ? draft().prefetch(token) : target().prefetch(token); }

  const void* address(u32 token) const {
    return of_draft_ ? draft().address(token) : target().address(token);
  }

 private:
  DraftSource draft() const { return {base_, 0}; }
  TargetSource target() const { return {base_, 0}; }

  template <Dtype kStored>
  static Packed<8, kType> widened(const Packed<8, kStored>& stored) {
    Packed<8, kType> octet;
#pragma unroll
    for (u32 i = 0; i < octet.kWords; ++i)
      octet.words[i] = kStored == kType ? stored.words[i % stored.kWords] : bits_of(stored[i]);
    return octet;
  }

  template <class Pack, class Source>
  static Fragment<Pack> tile_of(Source source, u32 tile) {
    const auto stored = source.template tile<typename Source::Octet>(tile);
    Fragment<Pack> fragment;
#pragma unroll
    for (u32 i = 0; i < fragment.kPacks; ++i) fragment.packs[i] = widened(stored.packs[i]);
    return fragment;
  }

  const void* base_;
  bool of_draft_;
};

/// That of the rows which the sampler cuts. Draft logits are among them.
template <bool kDiffer = kWeighsDrafts && Config::kDraft == Values::logits &&
                         (Config::kDraftDtype != kDtype || kDraftVocab != kVocab)>
struct SampledSource {
  using Type = TargetSource;
};

template <>
struct SampledSource<true> {
  using Type = EitherSource;
};

constexpr Dtype kRowDtype = SampledSource<>::Type::kType;

}  // namespace srt::sampler
