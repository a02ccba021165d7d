// The part of a row that competes.
#pragma once

#include "core/topk_params.hpp"
#include "device/cluster.cuh"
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

/// Of equal scores, the smaller precedence ranks first. Keys hold it in the place of the index.
/// This also turns a precedence back into its index.
inline u32 precedence(u32 index) { return kLastTies ? kLastIndex - index : index; }

using Quad = Packed<4>;
using TileFragment = Fragment<Vector>;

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

  /// `first` is a multiple of four, and all four tokens are in the window.
  Quad quad(u32 first) const {
    struct alignas(sizeof(Quad)) Aligned : Quad {};
    const Aligned quad = *static_cast<const Aligned*>(address(first));
    return quad;
  }

  TileFragment tile(u32 tile) const { return Reader::tile<Vector>(tile); }

  /// This block's tiles. They follow those of the blocks before it.
  Span own_tiles() const {
    const u32 tiles = divide_up(token_of(length()), kTileTokens);
    const u32 start = tiles * cluster::rank() >> cluster::shift();
    return {start, (tiles * (cluster::rank() + 1) >> cluster::shift()) - start};
  }

  /// Calls visit(ordinal, index) for each of this block's scores.
  template <class Visit>
  void for_each_score(Visit visit) const {
    const Span tiles = own_tiles();
#pragma unroll 1
    for (u32 i = warp::index(); i < tiles.length; i += kWarps) {
      const TileFragment fragment = tile(tiles.start + i);
#pragma unroll
      for (u32 j = 0; j < fragment.kTokens; ++j) {
        const u32 token = fragment.token(tiles.start + i, j);
        if (contains(token)) visit(ordinal_with_nan_last(fragment[j]), index_of(token));
      }
    }
  }

 private:
  Window(const char* first, u32 misalignment, u32 length)
      : Reader(first - misalignment, {{misalignment / kElementBytes, length}}) {}
};

}  // namespace srt::topk
