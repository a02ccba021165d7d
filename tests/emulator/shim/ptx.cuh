// Takes the place of kernels/device/ptx.cuh, which says what each function does.
#pragma once

#include "core/scalar.hpp"

namespace srt::ptx {

template <class T>
T load(const T* address) {
  if (reinterpret_cast<u64>(address) % sizeof(T) != 0) emulator::trap("a load is misaligned");
  return *address;
}

template <class T>
void store(T* address, T value) {
  *address = value;
}

template <class Storage>
Storage& dynamic_shared() {
  return *reinterpret_cast<Storage*>(emulator::running->shared);
}

inline u32 dynamic_shared_bytes() { return emulator::running->shared_bytes; }
inline u32 peek(const u32& shared) { return shared; }

inline void increment(u32* counters, u32 from, u32 back) { ++counters[from - back]; }

inline void store_if(bool wanted, u16* shared, u32 value) {
  if (wanted) *shared = value;
}

template <class T>
T* opaque(T* address) {
  return address;
}

inline void prefetch_to_l1(const void* /*address*/) {}
inline void prefetch_to_l2(const void* /*address*/) {}

inline float exp2_approximate(float x) { return x < -126 ? 0 : std::exp2(x); }
inline float sqrt_approximate(float x) { return std::sqrt(x); }
inline float one_if_at_least(float a, float b) { return a >= b ? 1 : 0; }

inline u16 f32_to_f16(float x) { return std::bit_cast<u16>(static_cast<_Float16>(x)); }

inline u16 f32_to_bf16(float x) {
  return isnan(x) ? 0x7fff : (bits_of(x) + 0x7fff + (bits_of(x) >> 16 & 1)) >> 16;
}

/// Each element of the result is a's if takes_first(a's, b's), and otherwise b's.
template <Dtype kDtype, class TakesFirst>
u32 packed(u32 a, u32 b, TakesFirst takes_first) {
  if constexpr (kDtype == Dtype::f32) return takes_first(float_of(a), float_of(b)) ? a : b;
  const auto value = kDtype == Dtype::f16 ? f16_to_f32 : bf16_to_f32;
  return ((takes_first(value(a), value(b)) ? a : b) & 0xffff) |
         ((takes_first(value(a >> 16), value(b >> 16)) ? a : b) & 0xffff0000U);
}

template <Dtype kDtype>
u32 packed_max(u32 a, u32 b) {
  return packed<kDtype>(a, b, [](float x, float y) { return x >= y || isnan(y); });
}

template <Dtype kDtype>
u32 packed_min_or_nan(u32 a, u32 b) {
  return packed<kDtype>(a, b, [](float x, float y) { return x <= y || isnan(x); });
}

template <Dtype kDtype>
u32 packed_at_least(u32 a, u32 b) {
  const auto value = kDtype == Dtype::f16 ? f16_to_f32 : bf16_to_f32;
  return (value(a) >= value(b) ? 0xffffU : 0) |
         (value(a >> 16) >= value(b >> 16) ? 0xffff0000U : 0);
}

template <u32 kSelector>
u32 permute_bytes(u32 word) {
  u32 result = __byte_perm(word, 0, kSelector);
  for (u32 i = 0; i < 4; ++i) {
    const u32 byte = 0xffU << 8 * i;
    if ((kSelector >> 4 * i & 8) != 0)
      result = (result >> 8 * i & 0x80) != 0 ? result | byte : result & ~byte;
  }
  return result;
}

inline void copy_word_async(u32* shared, const void* global, u32 bytes) {
  if (reinterpret_cast<u64>(global) % 4 != 0) emulator::trap("a copy is misaligned");
  emulator::copy_later(shared, global, bytes);
}

inline void wait_for_copies() { emulator::finish_copies(); }

inline u32 cluster_size() { return emulator::running->cluster_size; }
inline u32 cluster_rank() { return emulator::running->cluster_rank; }
inline void cluster_barrier(SRT_SITE) { emulator::meet_cluster(site); }
inline void cluster_barrier_relaxed(SRT_SITE) { emulator::meet_cluster(site); }

template <class T>
const T* in_block(const T* shared, u32 rank) {
  return static_cast<const T*>(emulator::in_block(shared, rank));
}

}  // namespace srt::ptx
