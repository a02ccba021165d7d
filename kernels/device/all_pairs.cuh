// Ranking a short list in shared memory by comparing every pair of its entries.
#pragma once

#include "device/block.cuh"

namespace srt::all_pairs {

/// Four neighbouring threads split the comparisons of an entry, so a block ranks this many at once.
constexpr u32 kEntries = kThreads / 4;

/// Whether zeros follow the list up to a multiple of 32 entries, which saves the test for its end.
enum class Padding { none, zeros };

template <class T>
T sum_of_four(T x) {
  x += __shfl_xor_sync(warp::kAll, x, 1);
  return x + __shfl_xor_sync(warp::kAll, x, 2);
}

/// Sums term(other, entry) over the list for each entry, and calls visit(entry, sum) in one thread.
/// The list has at most kMost entries and is aligned to 16 bytes. A sum that is a struct needs a
/// `sum_of_four` of its own. For the whole block, after a barrier that published the list.
template <u32 kMost, Padding kPadding, class Entry, class Term, class Visit>
void sum(const Entry* entries, u32 size, Term term, Visit visit) {
  constexpr u32 kInVector = 16 / sizeof(Entry);
  constexpr u32 kStep = kPadding == Padding::zeros ? 32 : 8;
  struct alignas(16) Vector {
    Entry entries[kInVector];
  };
  const u32 quarter = threadIdx.x % 4;
  const u32 first_of_warp = warp::index() * (warp::kLanes / 4);
#pragma unroll 1
  for (u32 round = 0; round < kMost && round + first_of_warp < size; round += kEntries) {
    const u32 index = round + threadIdx.x / 4;
    const Entry own = entries[kPadding == Padding::zeros ? index : min(index, size - 1)];
    decltype(term(own, own)) sum{};
    const auto add_from = [&](u32 base) {
#pragma unroll
      for (u32 i = 0; i < kStep; i += 4 * kInVector) {
        const u32 first = base + i + quarter * kInVector;
        if (kPadding == Padding::none && first >= size) break;
        const Vector others = *reinterpret_cast<const Vector*>(entries + first);
#pragma unroll
        for (u32 j = 0; j < kInVector; ++j) {
          if (kPadding == Padding::zeros || first + j < size)
            sum = sum + term(others.entries[j], own);
        }
      }
    };
    if constexpr (kInVector == 4) {  // A whole list of words takes only eight loads.
#pragma unroll
      for (u32 base = 0; base < kMost; base += kStep) {
        if (base < size) add_from(base);
      }
    } else {
#pragma unroll 1
      for (u32 base = 0; base < size; base += kStep) add_from(base);
    }
    sum = sum_of_four(sum);
    if (quarter == 0 && index < size) visit(own, sum);
  }
}

/// Calls visit(key, rank) for each key, where its rank counts the larger keys. They are below 2^63.
template <u32 kMost, Padding kPadding, class Entry, class Visit>
void rank(const Entry* keys, u32 size, Visit visit) {
  // The borrow of a subtraction is summed with no predicate, unlike a comparison.
  const auto is_above = [](u64 other, u64 own) { return static_cast<u32>((own - other) >> 63); };
  sum<kMost, kPadding>(keys, size, is_above, visit);
}

}  // namespace srt::all_pairs
