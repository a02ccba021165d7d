// A row of logits, whose tiles the blocks of a cluster take in turns.
#pragma once

#include "device/cluster.cuh"
#include "device/reader.cuh"
#include "sample/storage.cuh"

namespace srt {
namespace cluster {

/// The tile that this block keeps in `slot`. It grows with the slot.
inline u32 tile_in(u32 slot) {
  return (slot / kRunTiles * size() + rank()) * kRunTiles + slot % kRunTiles;
}

/// The element for `tile` of an array that each block indexes by its own slots.
template <class T>
const T& of_tile(const T* slots, u32 tile) {
  const u32 run = tile / kRunTiles;
  const u32 turn = run >> shift();
  return peer(slots[turn * kRunTiles + tile % kRunTiles], run & (size() - 1));
}

}  // namespace cluster

using TileShare = Share<Octet>;

/// Tokens past the vocabulary read as -inf.
struct Vocabulary {
  static constexpr u32 kOutside = minus_infinity_word(kDtype);

  static bool contains(u32 token) { return token < kVocab; }
  static bool has_piece(u32 first) { return first < kVocab; }
  static bool has_vectors(const char* base, u32 /*first*/, u32 end) {
    return reinterpret_cast<u64>(base) % 16 == 0 && (kVocab % Octet::kTokens == 0 || end <= kVocab);
  }
};

class Row : public Reader<Vocabulary> {
 public:
  explicit Row(const char* logits) : Reader(logits, {}) {}

  TileShare tile(u32 tile) const { return Reader::tile<Octet>(tile); }

  void prefetch(u32 slot) const { prefetch_tile(cluster::tile_in(slot)); }

  /// Calls visit(slot, share) in every lane of a warp, for each of this block's tiles.
  template <class Visit>
  void for_each_tile(Visit visit) const {
#pragma unroll 1
    for (u32 slot = warp::index(); cluster::tile_in(slot) < kTiles; slot += kWarps) {
      const TileShare share = tile(cluster::tile_in(slot));
      // On an H100 this gains 5% on 16-bit rows. An f32 tile has enough bytes in flight without it.
      if constexpr (kElementBytes == 2) prefetch(slot + kWarps);
      visit(slot, share);
    }
  }

  /// The same tokens by visit(slot, first, octet), which is compiled once and not four times.
  template <class Visit>
  void for_each_octet(Visit visit) const {
    for_each_tile([&](u32 slot, TileShare share) {
#pragma unroll 1
      for (u32 i = 0; i < share.kPieces; ++i) {
        visit(slot, share.first_token(cluster::tile_in(slot), i), share.pieces[0]);
#pragma unroll
        for (u32 j = 1; j < share.kPieces; ++j) share.pieces[j - 1] = share.pieces[j];
      }
    });
  }
};

}  // namespace srt
