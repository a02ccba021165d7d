// Collectives of a full warp.
#pragma once

#include "core/scalar.hpp"

namespace srt::warp {

constexpr u32 kLanes = 32;
constexpr u32 kAll = ~0U;

inline u32 lane() { return threadIdx.x % kLanes; }

/// Tells the compiler that the lanes agree on x, so it emits no code for their diverging.
template <class T>
T uniform(T x) {
  return __shfl_sync(kAll, x, 0);
}

inline u32 index() { return uniform(threadIdx.x / kLanes); }

inline u32 max(u32 x) { return __reduce_max_sync(kAll, x); }
inline u32 min(u32 x) { return __reduce_min_sync(kAll, x); }
inline u32 sum(u32 x) { return __reduce_add_sync(kAll, x); }

/// Three 32-bit reductions that overlap; 32 limbs of 22 bits cannot overflow one.
inline u64 sum(u64 x) {
  constexpr u32 kLimb = (1U << 22) - 1;
  const u64 low = sum(static_cast<u32>(x) & kLimb);
  const u64 middle = sum(static_cast<u32>(x >> 22) & kLimb);
  const u64 high = sum(static_cast<u32>(x >> 44));
  return low + (middle << 22) + (high << 44);
}

inline u64 max(u64 x) {
  const u32 high = max(static_cast<u32>(x >> 32));
  return u64{high} << 32 | max(x >> 32 == high ? static_cast<u32>(x) : 0);
}

/// It is right in the first kCount lanes.
template <u32 kCount = kLanes, class T>
T inclusive_sum(T x) {
#pragma unroll
  for (u32 distance = 1; distance < kCount; distance *= 2) {
    const T earlier = __shfl_up_sync(kAll, x, distance);
    if (lane() >= distance) x += earlier;
  }
  return x;
}

/// The first i in [low, high] with holds(i), which is false, then true, and taken as true at
/// `high`. Each step tries 32 points at once, an odd stride apart so as to use every bank.
template <class Predicate>
u32 search(u32 low, u32 high, Predicate holds) {
  for (u32 span = high - low; span != 0;) {
    const u32 step = (span / (kLanes + 1) + 1) | 1;
    const u32 offset = lane() * step + (step - 1);
    const bool held = holds(low + lesser(offset, high - low));
    low += step * __popc(__ballot_sync(kAll, offset < high - low && !held));
    span = step - 1;
  }
  return low;
}

/// Neighbours first. Every lane gets the same bits.
template <class Real>
Real pairwise_sum(Real x) {
#pragma unroll
  for (u32 distance = 1; distance < kLanes; distance *= 2) x += __shfl_xor_sync(kAll, x, distance);
  return x;
}

}  // namespace srt::warp
