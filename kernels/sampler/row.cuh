// A row of logits or probabilities, as the values that are ranked.
#pragma once

#include "sampler/masking.cuh"
#include "sampler/preparer.cuh"
#include "sampler/source.cuh"

namespace srt::sampler {

static_assert(kRunTokens == kThreads * Octet::kTokens, "a run is an octet for each thread");

/// The largest value of a stored octet. Stored probabilities are ranked and weighed as they are,
/// since any that is not positive has no weight.
template <Values kValues, class Stored>
float max_of(const Stored& stored) {
  const float largest = stored.max();
  return kValues == Values::probs && largest <= 0 ? -infinity() : largest;
}

/// A bit for each token of an octet that lies in a prefix.
template <class Octet>
u32 kept_bits(const Octet& octet, u32 first, Boundary boundary) {
  u32 bits = 0;
#pragma unroll
  for (u32 i = 0; i < Octet::kTokens; ++i)
    bits |= boundary.keeps(octet[i], first + i) ? 1U << i : 0;
  return bits;
}

/// The tiles that a pass over a row must read. By default that is all of them.
struct TileFilter {
  const TileSummary* tiles = nullptr;  ///< This block's, by slot.
  float least = 0;                     ///< A tile whose maximum is lower is left out.

  /// The first of start, start + step and so on that is wanted, or past the row. For a whole warp.
  u32 first_from(u32 start, u32 step) const {
    const auto skips = [&] {
      return start < kTiles * kTileTokens && tiles[slot_of(start / kTileTokens)].max < least;
    };
#pragma unroll 1
    while (tiles != nullptr && __any_sync(warp::kAll, skips())) start += step;
    return start;
  }
};

/// A row has a ceiling only where a chain can drop its first tokens.
template <bool kPresent>
struct WithCeiling {
  Ceiling ceiling;
};

template <>
struct WithCeiling<false> {};

/// It gives values one at a time (`at`) or by octets (`values`). With kWithPreparer they have been
/// through a Preparer, and a tile can be read only while it is covered.
template <class Source, Values kValues, bool kWithPreparer>
class BasicRow : WithCeiling<kDropsHead && kValues == Values::logits> {
 public:
  static constexpr Dtype kType = Source::kType;
  static constexpr bool kPrepared = kWithPreparer;
  static constexpr bool kWindowed = kPrepared && kEdits;
  static constexpr bool kHasCeiling = kDropsHead && kValues == Values::logits;

  /// Whether a masked octet already holds its values. Otherwise they are worked out in f32.
  static constexpr bool kAsStored = !kWindowed && kValues == Values::logits;
  using Stored = Packed<8, kType>;
  using Octet = Packed<8, kAsStored ? kType : Dtype::f32>;

  /// Loads are kept apart from their use, so that many can be in flight.
  template <class T>
  struct Loaded {
    T stored;
    u32 allowed;  ///< An octet's bits; for a tile, those of the lane's 32 consecutive tokens.
  };
  using LoadedTile = Loaded<Fragment<Stored>>;

  /// The tiles from `first` up to `end`.
  struct Window {
    u32 first;
    u32 end;

    bool holds(u32 token) const { return !kWindowed || token / kTileTokens - first < end - first; }
  };

  BasicRow(const void* rows, u64 offset, bool of_draft = false) : reader_(rows, offset, of_draft) {}

  const void* address() const { return reader_.address(0); }

  /// The same row as the model gave it. It is not a draft's.
  BasicRow<TargetSource, kValues, false> raw() const { return {address(), 0}; }

  /// The same row, in which the tokens ahead of `first` are masked. The scan cannot read it.
  BasicRow from([[maybe_unused]] Key first) const {
    BasicRow rest = *this;
    if constexpr (kHasCeiling) rest.ceiling = Ceiling::at(first);
    return rest;
  }

  /// Whether `from` may have masked any token.
  bool lacks_head() const {
    if constexpr (kHasCeiling) return this->ceiling.value < infinity() || this->ceiling.index != 0;
    return false;
  }

  /// Whether every token of a tile is another rank's.
  static bool lacks(u32 tile) {
    if constexpr (!Config::kSharded) return false;
    const Span present = Segments::get().present();
    return (tile + 1) * kTileTokens <= present.start ||
           tile * kTileTokens >= present.start + present.length;
  }

  /// Returns the end of the tiles that are then covered. For the whole cluster.
  u32 cover(u32 tile) const { return kPrepared ? Preparer::get().cover(tile) : kTiles; }

  float at(u32 token) const {
    float x = convert(reader_.at(token));
    if ((allowed_from(token) & 1) == 0) return -infinity();
    if constexpr (kWindowed) {
      const u32 word = bits_of(x);
      x = edited({{word, word, word, word, word, word, word, word}}, token, 1)[0];
    }
    if constexpr (kHasCeiling) return this->ceiling.drops(x, token) ? -infinity() : x;
    return x;
  }

  Loaded<Stored> load_octet(u32 first) const { return {reader_.octet(first), allowed_from(first)}; }

  LoadedTile load_tile(u32 tile) const {
    return {reader_.template tile<Stored>(tile), allowed_from(word_start(tile))};
  }

  Octet values(const Loaded<Stored>& loaded, u32 first) const {
    const Octet octet = converted(masked(loaded));
    if constexpr (kWindowed) {
      if (Preparer::get().has_edits())
        return under_ceiling(edited(octet, first, loaded.allowed & 0xff), first);
    }
    return under_ceiling(octet, first);
  }

  /// The lane's octets of a tile. For a whole warp.
  Fragment<Octet> tile_values(u32 tile) const {
    const LoadedTile loaded = load_tile(tile);
    Fragment<Octet> fragment;
#pragma unroll
    for (u32 i = 0; i < kTileOctets; ++i) {
      fragment.packs[i] =
          values({loaded.stored.packs[i], kPrepared ? octet_bits(loaded.allowed, i) : ~0U},
                 fragment.first_token(tile, i));
    }
    return fragment;
  }

  /// As `values`, but a probability that is not positive may stay as it is stored.
  auto positive_values(const Loaded<Stored>& loaded, u32 first) const {
    if constexpr (kWindowed || kHasCeiling) {
      return values(loaded, first);
    } else {
      return masked(loaded);
    }
  }

  /// The first step to `values`. The tokens that are not allowed become as if outside the
  /// vocabulary.
  static Stored masked(const Loaded<Stored>& loaded) {
    constexpr u32 kOutside = Vocabulary<kType, kValues>::kOutside;
    return kPrepared ? sampler::masked<kOutside>(loaded.stored, loaded.allowed) : loaded.stored;
  }

  /// The second.
  static Octet converted(const Stored& stored) {
    Octet octet;
#pragma unroll
    for (u32 i = 0; i < Octet::kWords; ++i)
      octet.words[i] = kAsStored ? stored.words[i % Stored::kWords] : bits_of(convert(stored[i]));
    return octet;
  }

  /// The value of `token`, which is the element of `octet` for `bit`. One that needs no work is
  /// quicker to read again, from L1, than to pick out of registers.
  float value_in(const Octet& octet, u32 bit, u32 token) const {
    return kAsStored ? at(token) : octet.selected(bit);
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
    const u32 first = tile_in(offset / kTileTokens) * kTileTokens + offset % kTileTokens;
#pragma unroll
    for (u32 i = 0; i < 2 * kEach; ++i) {
      if (i < kEach || cluster::size() > 2)
        reader_.prefetch(first + i * kHalf * kLineTokens * cluster::size());
    }
  }

  /// Covers the row from start to end, and calls visit(window) for each step. For the whole
  /// cluster.
  template <class Visit>
  void for_each_window(Visit visit) const {
    Window window{0, 0};
#pragma unroll 1
    do {
      window = {window.end, cover(window.end)};
      visit(window);
    } while (window.end < kTiles);
  }

  /// Calls visit(slot, tile) in every lane of a warp, for each of this block's tiles.
  template <class Visit>
  void for_each_slot(Visit visit) const {
    u32 slot = warp::index();
    u32 tile = tile_in(slot);
    for_each_window([&](Window window) {
#pragma unroll 1
      for (; tile < window.end; slot += kWarps, tile = next_tile(tile)) visit(slot, tile);
    });
  }

  /// Calls visit(first, octet) for the lane's octets. It is compiled once and not four times.
  template <class Visit>
  void for_each_octet_of(u32 tile, Visit visit) const {
    LoadedTile loaded = load_tile(tile);
    Fragment<Stored>& fragment = loaded.stored;
#pragma unroll 1
    for (u32 i = 0; i < kTileOctets; ++i) {
      const u32 first = fragment.first_token(tile, i);
      visit(first,
            values({fragment.packs[0], kPrepared ? octet_bits(loaded.allowed, i) : ~0U}, first));
#pragma unroll
      for (u32 j = 1; j < kTileOctets; ++j) fragment.packs[j - 1] = fragment.packs[j];
    }
  }

  /// Calls visit(first, octet) for all of this block's tokens, in every lane of a warp. It goes by
  /// runs, which spread the work more evenly than tiles. Windows only move forwards.
  template <class Visit>
  void for_each_octet(Direction direction, Visit visit, TileFilter filter = {}) const {
    u32 step = cluster::size() * kRunTokens;
    u32 start = first_of_warp();
    if (direction == Direction::backwards && !kWindowed) {
      start += (kTiles * kTileTokens - 1 - start) & -step;  // With no run, it stays out of range.
      step = -step;
    }
    start = filter.first_from(start, step);
    Loaded<Stored> next = load_octet(start + warp::lane() * Stored::kTokens);
    for_each_window([&](Window window) {
      take_octets(window, start, step, filter, next, [&](u32 first, const Octet& octet) {
        visit(first, octet);
        return true;
      });
    });
  }

  /// The same forwards, but `take` may refuse an octet by returning false in the whole warp. The
  /// block then calls make_room(), after a barrier, and that octet is offered again.
  template <class Take, class MakeRoom>
  void offer_each_octet(Take take, MakeRoom make_room, TileFilter filter) const {
    const u32 step = cluster::size() * kRunTokens;
    u32 start = filter.first_from(first_of_warp(), step);
    for_each_window([&](Window window) {
#pragma unroll 1
      while (true) {
        Loaded<Stored> next = load_octet(start + warp::lane() * Stored::kTokens);
        const bool all = take_octets(window, start, step, filter, next, take);
        if (warp::uniform(__syncthreads_or(!all)) == 0) return;
        make_room();
      }
    });
  }

 private:
  static constexpr u32 kLineTokens = 128 / size_of(kType);

  /// The warp's first token in the block's first run.
  static u32 first_of_warp() {
    return cluster::rank() * kRunTokens + warp::index() * warp::kLanes * Stored::kTokens;
  }

  /// Moves `start` to the end of the window, unless `take` refuses. `next` was loaded from there.
  template <class Take>
  bool take_octets(Window window, u32& start, u32 step, TileFilter filter, Loaded<Stored>& next,
                   Take take) const {
    constexpr u32 kRunsAhead = 8 / size_of(kType);
    const u32 own = warp::lane() * Stored::kTokens;
#pragma unroll 1
    while (start < window.end * kTileTokens) {
      const Loaded<Stored> loaded = next;
      const u32 following = filter.first_from(start + step, step);
      next = load_octet(following + own);
      reader_.prefetch(start + own + kRunsAhead * step);
      if (!take(start + own, values(loaded, start + own))) return false;
      start = following;
    }
    return true;
  }

  static float convert(float x) { return kValues == Values::probs ? value_of_probability(x) : x; }

  Octet under_ceiling(const Octet& octet, [[maybe_unused]] u32 first) const {
    if constexpr (kHasCeiling) {
      if (octet.max() >= this->ceiling.value) {
        u32 left = 0;
#pragma unroll
        for (u32 i = 0; i < Octet::kTokens; ++i)
          left |= this->ceiling.drops(octet[i], first + i) ? 0 : 1U << i;
        return sampler::masked<minus_infinity_word(kAsStored ? kType : Dtype::f32)>(octet, left);
      }
    }
    return octet;
  }

  static u32 allowed_from(u32 token) {
    return kPrepared ? Preparer::get().allowed_from(token) : ~0U;
  }

  /// Edits those tokens of an octet that have their bit in `wanted`. A copy at each use would
  /// double the kernel, and its time to compile.
  __noinline__ static Octet edited(Octet octet, u32 first, u32 wanted) {
    const EditBits bits = Preparer::get().edited_from(first);
    if constexpr (Config::kBans) {
      wanted &= ~bits.barred;
      octet = sampler::masked<minus_infinity_word(Dtype::f32)>(octet, ~bits.barred);
    }
    if ((bits.any() & wanted) == 0) return octet;
    Preparer::get().editor_of(bits).apply(octet, wanted);
    return octet;
  }

  Source reader_;
};

using Row = BasicRow<SampledSource<>::Type, Config::kInput, Preparer::kActs>;

}  // namespace srt::sampler
