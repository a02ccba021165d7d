// The part of a row that competes.
#pragma once

#include "core/topk_params.hpp"
#include "device/reader.cuh"
#include "topk/shape.cuh"

namespace srt::topk {

/// Tokens outside the span read as NaN, which passes no comparison.
struct Within {
  static constexpr u32 kOutside = ~0U;
  static constexpr bool kOftenMisaligned = false;
  Span span;

  bool contains(u32 token) const { return span.holds(token); }
  bool contains(u32 first, u32 i) const { return contains(first + i); }
  static bool has_pack(u32 /*first*/) { return true; }
  bool has_vectors(const char* /*base*/, u32 first, u32 end) const {
    return first >= span.start && end <= span.start + span.length;
  }
};

using Quad = Packed<4>;
using TileFragment = Fragment<Vector>;

/// A score's own bits, in the low end of a word, and its index in the window.
struct Selected {
  u32 bits;
  u32 index;
};

/// Tokens are counted from the aligned address at or before the window, so that any window is read
/// in vectors. Indices are counted from the window itself.
class Window : public Reader<Within> {
 public:
  Window(const char* first, u32 length)
      : Window(first, reinterpret_cast<u64>(first) % 16, length) {}

  u32 length() const { return extent().span.length; }
  u32 token_of(u32 index) const { return index + extent().span.start; }
  u32 index_of(u32 token) const { return token - extent().span.start; }
  bool contains(u32 token) const { return extent().contains(token); }

  Selected selected(u32 index) const { return {inside(token_of(index)), index}; }

  /// `first` is a multiple of four, and all four tokens are in the window.
  Quad quad(u32 first) const {
    struct alignas(sizeof(Quad)) Aligned : Quad {};
    const Aligned quad = *static_cast<const Aligned*>(address(first));
    return quad;
  }

  TileFragment tile(u32 tile) const { return Reader::tile<Vector>(tile); }

  u32 tiles() const { return divide_up(token_of(length()), kTileTokens); }

  /// This block's tiles. They follow those of the blocks before it.
  Span own_tiles(Team team) const {
    const u32 shift = __ffs(team.blocks) - 1;
    const u32 start = tiles() * team.rank >> shift;
    return {start, (tiles() * (team.rank + 1) >> shift) - start};
  }

  /// Calls visit(ordinal, precedence) for each score of these tiles. For the whole block.
  template <class Visit>
  void for_each_score(Span tiles, Visit visit) const {
    const u32 end = (tiles.start + tiles.length) * kTileTokens;
    const u32 step = blockDim.x * Octet::kTokens;
    u32 first = tiles.start * kTileTokens + threadIdx.x * Octet::kTokens;
    Octet next = octet(first);
#pragma unroll 1
    for (; first < end; first += step) {
      const Octet scores = next;
      next = octet(first + step);
      prefetch(first + 4 * step);
#pragma unroll
      for (u32 i = 0; i < Octet::kTokens; ++i) {
        if (contains(first + i))
          visit(ordinal_with_nan_last(scores[i]), precedence(index_of(first + i)));
      }
    }
  }

 private:
  Window(const char* first, u32 misalignment, u32 length)
      : Reader(ptx::opaque(first - misalignment), {{misalignment / kElementBytes, length}}) {}
};

}  // namespace srt::topk
