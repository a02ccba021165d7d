// CUDA's keywords, types and intrinsics, as far as the kernels use them. Every mask is a full warp.
#pragma once

#include <bit>
#include <cmath>
#include <cstring>

#include "thread.hpp"

#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __noinline__
#define __forceinline__

#define threadIdx (::srt::emulator::running->index)
#define blockIdx (::srt::emulator::running->block)
#define blockDim (::srt::emulator::running->threads)
#define gridDim (::srt::emulator::running->grid)

struct alignas(8) uint2 {
  unsigned x, y;
};

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

struct alignas(16) float4 {
  float x, y, z, w;
};

// ---- Arithmetic

using std::isnan;

template <class T>
T min(T a, T b) {
  return b < a ? b : a;
}

template <class T>
T max(T a, T b) {
  return a < b ? b : a;
}

inline int __popc(unsigned x) { return std::popcount(x); }
inline int __popcll(unsigned long long x) { return std::popcount(x); }
inline int __clz(unsigned x) { return std::countl_zero(x); }
inline int __clzll(unsigned long long x) { return std::countl_zero(x); }
inline int __ffs(unsigned x) { return x == 0 ? 0 : std::countr_zero(x) + 1; }
inline unsigned __umulhi(unsigned a, unsigned b) { return std::uint64_t{a} * b >> 32; }
inline float __fdividef(float a, float b) { return a / b; }
inline float __saturatef(float x) { return x > 0 ? min(x, 1.0F) : 0; }
inline float __log2f(float x) { return std::log2(x); }
inline float __logf(float x) { return std::log(x); }

inline double __hiloint2double(unsigned high, unsigned low) {
  return std::bit_cast<double>(std::uint64_t{high} << 32 | low);
}

inline unsigned __float2uint_rz(float x) {
  return x >= 0x1p32F ? ~0U : x > 0 ? static_cast<unsigned>(x) : 0;
}

inline unsigned __float2uint_rn(float x) { return __float2uint_rz(std::nearbyint(x)); }
inline unsigned __float2uint_ru(float x) { return __float2uint_rz(std::ceil(x)); }

inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return (std::uint64_t{high} << 32 | low) << shift % 32 >> 32;
}

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (std::uint64_t{high} << 32 | low) >> shift % 32;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const std::uint64_t bytes = std::uint64_t{high} << 32 | low;
  unsigned word = 0;
  for (unsigned i = 0; i < 4; ++i) word |= (bytes >> (selector >> 4 * i & 7) * 8 & 0xff) << 8 * i;
  return word;
}

// ---- Atomics. One thread runs at a time.

template <class T>
T exchanged(T* address, T value) {
  const T before = *address;
  *address = value;
  return before;
}

inline unsigned atomicAdd(unsigned* at, unsigned x) { return exchanged(at, *at + x); }
inline unsigned atomicOr(unsigned* at, unsigned x) { return exchanged(at, *at | x); }
inline unsigned atomicExch(unsigned* at, unsigned x) { return exchanged(at, x); }
inline unsigned atomicMin(unsigned* at, unsigned x) { return exchanged(at, min(*at, x)); }
inline unsigned atomicMax(unsigned* at, unsigned x) { return exchanged(at, max(*at, x)); }

inline unsigned atomicCAS(unsigned* at, unsigned expected, unsigned x) {
  return exchanged(at, *at == expected ? x : *at);
}

inline unsigned long long atomicAdd(unsigned long long* at, unsigned long long x) {
  return exchanged(at, *at + x);
}

// ---- Meeting points

namespace srt::emulator {

inline unsigned lane() { return running->index.x % kLanes; }

template <class T>
T shuffle(T value, unsigned from, Site site) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  std::memcpy(&value, &meet_warp(bits, site)[from % kLanes], sizeof value);
  return value;
}

/// Folds the lanes' values, from the last lane down.
template <class Combine>
unsigned reduce(unsigned value, Site site, Combine combine) {
  const std::uint64_t* values = meet_warp(value, site);
  auto result = static_cast<unsigned>(values[kLanes - 1]);
  for (unsigned i = kLanes - 1; i-- > 0;)
    result = combine(result, static_cast<unsigned>(values[i]));
  return result;
}

}  // namespace srt::emulator

#define SRT_SITE ::srt::emulator::Site site = ::srt::emulator::Site::current()

inline void __trap() { srt::emulator::trap("the kernel traps"); }
inline void __syncwarp(SRT_SITE) { srt::emulator::meet_warp(0, site); }
inline void __syncthreads(SRT_SITE) { srt::emulator::meet_block(false, site); }
inline int __syncthreads_or(bool vote, SRT_SITE) {
  return srt::emulator::meet_block(vote, site) != 0;
}
inline int __syncthreads_count(bool vote, SRT_SITE) {
  return srt::emulator::meet_block(vote, site);
}

template <class T>
T __shfl_sync(unsigned /*mask*/, T value, unsigned from, SRT_SITE) {
  return srt::emulator::shuffle(value, from, site);
}

template <class T>
T __shfl_xor_sync(unsigned /*mask*/, T value, unsigned distance, SRT_SITE) {
  return srt::emulator::shuffle(value, srt::emulator::lane() ^ distance, site);
}

template <class T>
T __shfl_up_sync(unsigned /*mask*/, T value, unsigned distance, SRT_SITE) {
  const unsigned own = srt::emulator::lane();
  return srt::emulator::shuffle(value, own < distance ? own : own - distance, site);
}

inline unsigned __reduce_add_sync(unsigned /*mask*/, unsigned value, SRT_SITE) {
  return srt::emulator::reduce(value, site, [](unsigned a, unsigned b) { return a + b; });
}

inline unsigned __reduce_min_sync(unsigned /*mask*/, unsigned value, SRT_SITE) {
  return srt::emulator::reduce(value, site, [](unsigned a, unsigned b) { return min(a, b); });
}

inline unsigned __reduce_max_sync(unsigned /*mask*/, unsigned value, SRT_SITE) {
  return srt::emulator::reduce(value, site, [](unsigned a, unsigned b) { return max(a, b); });
}

inline unsigned __ballot_sync(unsigned /*mask*/, bool vote, SRT_SITE) {
  return srt::emulator::reduce(vote, site, [](unsigned a, unsigned b) { return a << 1 | b; });
}

inline unsigned __match_any_sync(unsigned /*mask*/, unsigned value, SRT_SITE) {
  const std::uint64_t* values = srt::emulator::meet_warp(value, site);
  unsigned equal = 0;
  for (unsigned i = 0; i < srt::emulator::kLanes; ++i) equal |= values[i] == value ? 1U << i : 0;
  return equal;
}

inline bool __any_sync(unsigned mask, bool vote, SRT_SITE) {
  return __ballot_sync(mask, vote, site) != 0;
}

/// Calls a kernel with its one parameter.
template <class Params>
void call_kernel(void (*kernel)(Params), const void* params) {
  kernel(*static_cast<const Params*>(params));
}
