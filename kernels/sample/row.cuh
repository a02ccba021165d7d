// A row of logits or probabilities, whose tiles the blocks of a cluster take in turns.
#pragma once

#include "device/cluster.cuh"
#include "device/reader.cuh"
#include "sample/edits.cuh"

namespace srt {

/// A run is an octet for each thread.
constexpr u32 kRunTokens = kRunTiles * kTileTokens;
static_assert(kRunTokens == kThreads * Octet::kTokens);

/// A pass that goes against the one before it starts with what that left in L2.
enum class Direction { forwards, backwards };

namespace cluster {

/// The tile that this block keeps in `slot`. It grows with the slot.
inline u32 tile_in(u32 slot) {
  return (slot / kRunTiles * size() + rank()) * kRunTiles + slot % kRunTiles;
}

/// The tile that a warp takes after this one.
inline u32 next_tile(u32 tile) { return tile + kWarps * size(); }

inline bool owns(u32 token) { return (token / kRunTokens & (size() - 1)) == rank(); }

inline u32 slot_of(u32 tile) {
  return (tile / kRunTiles >> shift()) * kRunTiles + tile % kRunTiles;
}

/// The element for `tile` of an array that each block indexes by its own slots.
template <class T>
const T& of_tile(const T* slots, u32 tile) {
  return peer(slots[slot_of(tile)], tile / kRunTiles & (size() - 1));
}

}  // namespace cluster

/// Tokens past the vocabulary read as masked.
template <Dtype kType, Values kValues>
struct Vocabulary {
  static constexpr u32 kOutside = kValues == Values::probs ? 0 : minus_infinity_word(kType);

  static bool contains(u32 token) { return token < kVocab; }
  static bool contains(u32 first, u32 i) { return first < (kVocab + 7 - i) / 8 * 8; }
  static bool has_piece(u32 first) { return first < kVocab; }
  static bool has_vectors(const char* base, u32 /*first*/, u32 end) {
    return reinterpret_cast<u64>(base) % 16 == 0 && (kVocab % 8 == 0 || end <= kVocab);
  }
};

/// The values that are ranked. With kPrepared they have been through the mask, the bias and the
/// penalties of shared().preparation, and a tile can be read only while it is covered.
template <Dtype kType, Values kValues, bool kPrepared>
class BasicRow {
 public:
  static constexpr bool kMasked = kPrepared && Config::kMask;
  static constexpr bool kEdited = kPrepared && kEdits;
  static constexpr bool kConverted = kEdited || kValues == Values::probs;
  static constexpr Dtype kValueType = kConverted ? Dtype::f32 : kType;
  using Stored = Piece<8, kType>;
  using Octet = Piece<8, kValueType>;

  /// Loads are kept apart from their use, so that many can be in flight.
  template <class T>
  struct Loaded {
    T stored;
    u32 allowed;  ///< For an octet, its bits. For a tile, those of the lane's 32 consecutive
                  ///< tokens.
  };

  BasicRow(const void* rows, u64 offset)
      : reader_(static_cast<const char*>(rows) + offset * size_of(kType), {}) {}

  /// The same row as the model gave it.
  BasicRow<kType, kValues, false> raw() const { return {reader_.address(0), 0}; }

  /// Returns the end of the tiles that are then covered. For the whole block.
  u32 cover(u32 tile) const {
    if constexpr (kEdited) return edits::cover(tile);
    return kTiles;
  }

  float at(u32 token) const {
    const float x = convert(reader_.at(token));
    if constexpr (kPrepared) {
      if ((allowed_from(token) & 1) == 0) return -infinity();
    }
    if constexpr (kEdited) {
      if ((edits::touched_from(token) & 1) != 0) return edits::apply(x, token);
    }
    return x;
  }

  Loaded<Stored> load_octet(u32 first) const { return {reader_.octet(first), allowed_from(first)}; }

  Loaded<Share<Stored>> load_tile(u32 tile) const {
    return {reader_.template tile<Stored>(tile), allowed_from(word_start(tile))};
  }

  /// Still as stored, but with the tokens that are not allowed as if outside the vocabulary.
  static Stored masked(Loaded<Stored> loaded) {
    constexpr u32 kOutside = Vocabulary<kType, kValues>::kOutside;
    if constexpr (kPrepared) {
#pragma unroll
      for (u32 i = 0; i < Stored::kWords; ++i) {
        u32& word = loaded.stored.words[i];
        if constexpr (kType == Dtype::f32) {
          word = (loaded.allowed >> i & 1) != 0 ? word : kOutside;
        } else {
          const u32 signs =
              (loaded.allowed >> i / 2 * 4 & 0xf) * 0x10204080U;  // Bit j tops byte j.
          const u32 kept =
              i % 2 == 0 ? ptx::permute_bytes<0x9988>(signs) : ptx::permute_bytes<0xbbaa>(signs);
          word = (word & kept) | (kOutside & ~kept);
        }
      }
    }
    return loaded.stored;
  }

  static Octet values(const Loaded<Stored>& loaded, u32 first) {
    const Stored stored = masked(loaded);
    Octet octet;
#pragma unroll
    for (u32 i = 0; i < Octet::kWords; ++i)
      octet.words[i] = kConverted ? bits_of(convert(stored[i])) : stored.words[i % Stored::kWords];
    if constexpr (kEdited) {
#pragma unroll 1
      for (u32 rest = edits::touched_from(first) & loaded.allowed & 0xff; rest != 0;
           rest &= rest - 1) {
        const u32 bit = rest & -rest;
        const u32 word = bits_of(edits::apply(octet.selected(bit), first + __ffs(bit) - 1));
#pragma unroll
        for (u32 i = 0; i < Octet::kTokens; ++i)
          octet.words[i] = (bit >> i & 1) != 0 ? word : octet.words[i];
      }
    }
    return octet;
  }

  /// The first of the lane's 32 consecutive tokens of a tile.
  static u32 word_start(u32 tile) { return tile * kTileTokens + warp::lane() * 32; }

  /// The lane whose 32 consecutive tokens include this lane's octet `piece`.
  static u32 word_lane(u32 piece) { return piece * 8 + warp::lane() / 4; }

  /// From the bits of a tile to those of one of the lane's octets. For a whole warp.
  static u32 octet_bits(u32 tile_bits, u32 piece) {
    if constexpr (!kPrepared) return ~0U;
    return __shfl_sync(warp::kAll, tile_bits, word_lane(piece)) >> warp::lane() % 4 * 8;
  }

  void prefetch_token(u32 token) const { ptx::prefetch_to_l1(reader_.address(token)); }

  /// For a warp.
  void prefetch(u32 tile) const {
    const u32 offset = warp::lane() * kLineTokens;
    if (offset < kTileTokens) reader_.prefetch(tile * kTileTokens + offset);
  }

  /// A tile for each warp, or two where the rows are few and L2 has room. It is left to the later
  /// half of the block, since the first reads the parameters.
  void prefetch_first_tiles() const {
    constexpr u32 kHalf = kThreads / 2;
    constexpr u32 kEach = kWarps * kTileTokens / kLineTokens / kHalf;
    if (threadIdx.x < kHalf) return;
    const u32 offset = threadIdx.x % kHalf * kLineTokens;
    const u32 first = cluster::tile_in(offset / kTileTokens) * kTileTokens + offset % kTileTokens;
#pragma unroll
    for (u32 i = 0; i < 2 * kEach; ++i) {
      if (i < kEach || cluster::size() > 2)
        reader_.prefetch(first + i * kHalf * kLineTokens * cluster::size());
    }
  }

  /// Calls visit(slot, tile) in every lane of a warp, for each of this block's tiles while it is
  /// covered.
  template <class Visit>
  void for_each_slot(Visit visit) const {
    u32 slot = warp::index();
    u32 tile = cluster::tile_in(slot);
    u32 end = 0;
#pragma unroll 1
    do {
      end = cover(end);
#pragma unroll 1
      for (; tile < end; slot += kWarps, tile = cluster::next_tile(tile)) visit(slot, tile);
    } while (end < kTiles);
  }

  /// Loads a tile of a pass over them all.
  Loaded<Share<Stored>> stream(u32 tile) const {
    const auto loaded = load_tile(tile);
    // This gains about 5%, except where two blocks of f32 tiles have enough bytes in flight anyway.
    if constexpr (size_of(kType) == 2 || Config::kOp == Op::verify)
      prefetch(cluster::next_tile(tile));
    return loaded;
  }

  /// Calls visit(first, octet) for the lane's octets. It is compiled once and not four times.
  template <class Visit>
  static void for_each_octet_of(u32 tile, Loaded<Share<Stored>> loaded, Visit visit) {
    Share<Stored>& share = loaded.stored;
#pragma unroll 1
    for (u32 i = 0; i < share.kPieces; ++i) {
      const u32 first = share.first_token(tile, i);
      visit(first, values({share.pieces[0], octet_bits(loaded.allowed, i)}, first));
#pragma unroll
      for (u32 j = 1; j < share.kPieces; ++j) share.pieces[j - 1] = share.pieces[j];
    }
  }

  /// Calls visit(first, octet) for all of this block's tokens, in every lane of a warp. It goes by
  /// runs, which spread the work more evenly than tiles. Windows of edits only move forwards.
  template <class Visit>
  void for_each_octet(Direction direction, Visit visit) const {
    constexpr u32 kRunsAhead = 8 / size_of(kType);
    u32 step = cluster::size() * kRunTokens;
    u32 start = cluster::rank() * kRunTokens + warp::index() * warp::kLanes * Stored::kTokens;
    if (direction == Direction::backwards && !kEdited) {
      start += (kTiles * kTileTokens - 1 - start) & -step;  // With no run, it stays out of range.
      step = -step;
    }
    const u32 own = warp::lane() * Stored::kTokens;
    Loaded<Stored> next = load_octet(start + own);
    u32 end = 0;
#pragma unroll 1
    do {
      end = cover(end);
#pragma unroll 1
      for (; start < end * kTileTokens; start += step) {
        const Loaded<Stored> loaded = next;
        next = load_octet(start + own + step);
        reader_.prefetch(start + own + kRunsAhead * step);
        visit(start + own, values(loaded, start + own));
      }
    } while (end < kTiles);
  }

 private:
  static constexpr u32 kLineTokens = 128 / size_of(kType);

  static float convert(float x) { return kValues == Values::probs ? value_of_probability(x) : x; }

  /// A bit for each token from this one to the next multiple of 32.
  static u32 allowed_from(u32 token) {
    if constexpr (!kMasked) return ~0U;
    const u32* mask = shared().preparation.mask;
    return (mask != nullptr && token < kVocab ? __ldg(mask + token / 32) : ~0U) >> token % 32;
  }

  Reader<Vocabulary<kType, kValues>, kType> reader_;
};

using Row = BasicRow<kDtype, Config::kInput, Config::kMask || kEdits>;
using RawRow = BasicRow<kDtype, Config::kInput, false>;
using TileShare = Share<Row::Octet>;

/// About how far x lies below `top` as a logit, which is all that bounds and bins need. It never
/// falls as x does. The bits of a probability stand for its logarithm, within kDepthError.
inline float depth_of(float x, float top) {
  if constexpr (!kProbs) return top - x;
  const i32 steps = static_cast<i32>(bits_of(top)) - max(static_cast<i32>(bits_of(x)), 0);
  return static_cast<float>(steps) * 0x1.62e43p-24F;
}

inline float at_depth(float depth, float top) {
  if constexpr (!kProbs) return top - depth;
  return float_of(bits_of(top) - min(__float2uint_rz(depth * 0x1.715476p23F), bits_of(top)));
}

constexpr float kDepthError = kProbs ? 0.06F : 0;

}  // namespace srt
