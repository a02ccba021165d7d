// Bias and penalties, applied to each value as it is read.
//
// A bitmap says which tokens they change. The n-th set bit owns the n-th slot, which says how. A
// row with more such tokens than slots is read in windows of tiles, each with its own table.
#pragma once

#include "device/block.cuh"
#include "sample/storage.cuh"

namespace srt::edits {
namespace detail {

// The fields of a slot.
constexpr u32 kCountMask = (1U << 18) - 1;  ///< Times in the output.
constexpr u32 kInPrompt = 1U << 18;
constexpr u32 kBiased = 1U << 19;
constexpr u32 kBiasedTwice = 1U << 20;  ///< `second_entries` then has the later one.
constexpr u32 kSearchBias = 1U << 21;   ///< It is biased more often, or too far into the list.
constexpr u32 kEntryShift = 22;         ///< Otherwise its first entry is in the bits from here up.
static_assert(kIndexedBiases == 1U << (32 - kEntryShift));

inline EditTable& table() { return shared().edits; }

/// `offset` counts from the window's first token.
inline u32& slot_at(u32 offset) {
  const u64 span = reinterpret_cast<const u64*>(table().touched)[offset / 64];
  return table().slots[table().before[offset / 64] + __popcll(span & ((1ULL << offset % 64) - 1))];
}

/// Entries come in any order. A third calls for a search, so what it leaves in the slot is unused.
inline void record_bias(u32* slot, u32 entry) {
  const u32 before = atomicOr(slot, kBiased | entry << kEntryShift);
  const bool repeats = (before & kBiased) != 0;
  if (entry >= kIndexedBiases || (repeats && (atomicOr(slot, kBiasedTwice) & kBiasedTwice) != 0)) {
    atomicOr(slot, kSearchBias);
  } else if (repeats) {
    const u32 other = before >> kEntryShift;
    atomicXor(slot, ((entry | other) ^ min(entry, other)) << kEntryShift);
    // With a third, `other` may be two entries in one, and so name another token's.
    const IdList ids = shared().preparation.list(ListKind::bias);
    if (other < ids.size && ids[other] == ids[entry]) {
      table().second_entries[min(entry, other)] = static_cast<u16>(max(entry, other));
    }
  }
}

/// A warp's share of one list. Warps take turns at chunks, so short lists are read side by side.
struct Chunk {
  static constexpr u32 kEach = 5;  // A few thousand ids then take every warp once.
  static constexpr u32 kSize = kEach * warp::kLanes;
  static constexpr u32 kLists = Config::kOp == Op::verify ? kListKinds : kListKinds - 1;
  static constexpr u32 kNowhere = ~0U;

  ListKind kind;
  u32 first_entry;     ///< The lane's; its others follow at steps of a warp.
  u32 offsets[kEach];  ///< From token `first`; past every window if the id changes nothing.

  /// False, and unchanged, past the last chunk.
  bool load(u32 index, u32 first) {
    const Preparation& preparation = shared().preparation;
    u32 which = 0;
#pragma unroll
    for (u32 i = 0; i < kLists; ++i) {
      const u32 chunks = divide_up(preparation.lists[i].size, kSize);
      if (which != i || index < chunks) continue;
      index -= chunks;
      ++which;
    }
    if (which == kLists) return false;
    kind = static_cast<ListKind>(which);
    first_entry = index * kSize + warp::lane();
    const IdList list = preparation.list(kind);
    list.wide ? read({list.ids, list.size, true}) : read({list.ids, list.size, false});

    const Penalties penalties = preparation.penalties;
    const bool matters =
        kind == ListKind::bias ||
        (kind == ListKind::prompt ? penalties.read_prompt() : penalties.read_output());
    bool bad = false;
#pragma unroll
    for (u32& id : offsets) {
      bad |= id + 1 > kVocab;
      id = matters && id < kVocab ? id - first : kNowhere;
    }
    if (__any_sync(warp::kAll, bad)) atomicOr(&table().saw_bad_id, 1U);
    return true;
  }

  /// For the ids in the first `tokens` of the window, as is `record`.
  void mark(u32 tokens) const {
#pragma unroll
    for (const u32 offset : offsets) {
      if (offset < tokens) atomicOr(&table().touched[offset / 32], 1U << offset % 32);
    }
  }

  void record(u32 tokens) const {
    u32* slots[kEach];
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) slots[i] = &slot_at(offsets[i] < tokens ? offsets[i] : 0);
    const auto for_each = [&](auto visit) {
#pragma unroll
      for (u32 i = 0; i < kEach; ++i) {
        if (offsets[i] < tokens) visit(slots[i], first_entry + i * warp::kLanes);
      }
    };
    if (Config::kBias && kind == ListKind::bias) {
      for_each(record_bias);
    } else if (kind == ListKind::prompt) {
      for_each([](u32* slot, u32) { atomicOr(slot, kInPrompt); });
    } else {
      for_each([](u32* slot, u32) { atomicAdd(slot, 1U); });
    }
  }

 private:
  void read(IdList list) {
#pragma unroll
    for (u32 i = 0; i < kEach; ++i) {
      const u32 entry = first_entry + i * warp::kLanes;
      offsets[i] = entry < list.size ? list[entry] : IdList::kPadding;
    }
  }
};

/// Counts the bits before each span, and ends the window before the tile that overflows the slots.
inline void number_slots(u32 first_tile) {
  constexpr u32 kEach = divide_up(EditTable::kSpans, kThreads) | 1;  // Odd, to use every bank.
  const u32 first = threadIdx.x * kEach;
  u32 counts[kEach];
  u32 own = 0;
#pragma unroll
  for (u32 i = 0; i < kEach; ++i) {
    const auto* spans = reinterpret_cast<const u64*>(table().touched);
    counts[i] = first + i < EditTable::kSpans ? __popcll(spans[first + i]) : 0;
    own += counts[i];
  }
  u32 before = block::scan(own, shared().warp_counts).before;
#pragma unroll
  for (u32 i = 0; i < kEach; ++i) {
    if (first + i < EditTable::kSpans) table().before[first + i] = static_cast<u16>(before);
    if (before <= EditTable::kSlots && before + counts[i] > EditTable::kSlots) {
      table().end_tile = first_tile + (first + i) / (kTileTokens / 64);
    }
    before += counts[i];
  }
}

/// Compares the low words of eight ids at a time, so that their loads overlap.
/// It is rare, and a dozen copies inline would take a fifth of the time to compile.
__noinline__ inline float add_every_bias(float x, u32 token) {
  const Preparation& preparation = shared().preparation;
  const IdList ids = preparation.list(ListKind::bias);
#pragma unroll 1
  for (u32 first = 0; first < ids.size; first += 8) {
    u32 matches = 0;
#pragma unroll
    for (u32 i = 0; i < 8; ++i) {
      const u32 word = min(first + i, ids.size - 1) << (ids.wide ? 1 : 0);
      matches |= __ldg(static_cast<const u32*>(ids.ids) + word) == token ? 1U << i : 0;
    }
#pragma unroll 1
    for (; matches != 0; matches &= matches - 1) {
      const u32 entry = first + __ffs(matches) - 1;
      if (entry < ids.size && ids[entry] == static_cast<i32>(token)) x += preparation.bias(entry);
    }
  }
  return x;
}

}  // namespace detail

/// A barrier must follow.
inline void clear() {
  constexpr u32 kVectors = (EditTable::kSlots + 2 * EditTable::kSpans) / 4;
  auto* vectors = reinterpret_cast<uint4*>(&detail::table());
#pragma unroll
  for (u32 i = 0; i < kVectors; i += kThreads) {
    if (i + threadIdx.x < kVectors) vectors[i + threadIdx.x] = {0, 0, 0, 0};
  }
}

/// Fills a cleared table for the window that starts at `first_tile`. For the whole block.
inline void build(u32 first_tile) {
  EditTable& table = detail::table();
  const u32 end_tile = min(first_tile + kShape.window_tiles(), kTiles);
  if (threadIdx.x == 0) {
    table.first_tile = first_tile;
    table.end_tile = end_tile;
  }
  const u32 first = first_tile * kTileTokens;
  detail::Chunk chunk;
  u32 index = warp::index();
#pragma unroll 1
  for (; chunk.load(index, first); index += kWarps) chunk.mark(end_tile * kTileTokens - first);
  __syncthreads();
  detail::number_slots(first_tile);
  __syncthreads();
#pragma unroll 1
  while (index >= kWarps) {  // Backwards, since the warp still has its last chunk.
    chunk.record(table.end_tile * kTileTokens - first);
    index -= kWarps;
    if (index >= kWarps) chunk.load(index - kWarps, first);
  }
  __syncthreads();
}

__noinline__ inline void rebuild(u32 first_tile) {
  __syncthreads();  // No thread still reads the table.
  clear();
  __syncthreads();
  build(first_tile);
}

/// Moves the window over `tile` if need be, and returns where it ends. For the whole block.
inline u32 cover(u32 tile) {
  if (tile < detail::table().first_tile || tile >= detail::table().end_tile) rebuild(tile);
  return detail::table().end_tile;
}

// The tokens that the rest take lie in the window.

inline u32 offset_of(u32 token) { return token - detail::table().first_tile * kTileTokens; }

/// A bit for each token from this one to the next multiple of 32.
inline u32 touched_from(u32 token) {
  return detail::table().touched[offset_of(token) / 32] >> token % 32;
}

/// The slots from that of the first touched token at or after this one.
inline const u32* slots_from(u32 token) { return &detail::slot_at(offset_of(token)); }

inline float apply(float x, u32 token, u32 slot, Penalties penalties) {
  using namespace detail;
  if (Config::kBias && (slot & kBiased) != 0) {
    const u32 entry = slot >> kEntryShift;
    if ((slot & kSearchBias) != 0) {
      x = add_every_bias(x, token);
    } else {
      x += shared().preparation.bias(entry);
      if ((slot & kBiasedTwice) != 0) x += shared().preparation.bias(table().second_entries[entry]);
    }
  }
  const bool penalized = Config::kPenalties && (slot & (kInPrompt | kCountMask)) != 0;
  return penalized ? penalties.apply(x, slot & kCountMask) : x;
}

/// For a touched token.
inline float apply(float x, u32 token) {
  return apply(x, token, *slots_from(token), shared().preparation.penalties);
}

}  // namespace srt::edits
