// Instructions that have no C++ spelling without toolkit headers.
#pragma once

#include "core/scalar.hpp"

namespace srt::ptx {

/// An ordinary load from global memory. The non-coherent one (`__ldg`) is only for data that
/// nothing writes while this kernel lives, and the kernel before it may still be writing.
template <class T>
T load(const T* address) {
  __builtin_assume(__isGlobal(address));
  return *address;
}

template <class T>
void store(T* address, T value) {
  __builtin_assume(__isGlobal(address));
  *address = value;
}

/// Hides how an address was made, so that the compiler keeps it and does not make it again.
template <class T>
T* opaque(T* address) {
  asm("" : "+l"(address));
  return address;
}

/// The block's dynamic shared memory.
template <class Storage>
Storage& dynamic_shared() {
  extern __shared__ uint4 dynamic_storage[];
  return *reinterpret_cast<Storage*>(dynamic_storage);
}

inline u32 dynamic_shared_bytes() {
  u32 bytes;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
  return bytes;
}

/// Reads a word of shared memory that other threads of the block may be changing by atomics.
inline u32 peek(const u32& shared) {
  u32 word;
  asm volatile("ld.relaxed.cta.shared.u32 %0, [%1];"
               : "=r"(word)
               : "r"(static_cast<u32>(__cvta_generic_to_shared(&shared))));
  return word;
}

/// Adds 1 to counters[from - back] in shared memory, with one instruction for the address where
/// `from` is constant. The hardware merges the lanes that add to one counter.
inline void increment(u32* counters, u32 from, u32 back) {
  asm volatile("{.reg .u32 a; mad.lo.s32 a, %1, -4, %0; red.shared.add.u32 [a], 1;}" ::"r"(
                   static_cast<u32>(__cvta_generic_to_shared(counters)) + from * 4),
               "r"(back)
               : "memory");
}

/// Stores to shared memory with no branch around it.
inline void store_if(bool wanted, u16* shared, u32 value) {
  asm volatile("{.reg .pred p; setp.ne.u32 p, %0, 0; @p st.shared.u16 [%1], %2;}" ::"r"(
                   static_cast<u32>(wanted)),
               "r"(static_cast<u32>(__cvta_generic_to_shared(shared))), "r"(value)
               : "memory");
}

inline void prefetch_to_l1(const void* address) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
}

inline void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

inline float exp2_approximate(float x) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

inline float sqrt_approximate(float x) {
  float y;
  asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

inline u16 f32_to_f16(float x) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}

inline u16 f32_to_bf16(float x) {
  u16 bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}

/// 1 if a >= b, and otherwise 0, with no predicate in between.
inline float one_if_at_least(float a, float b) {
  float y;
  asm("set.ge.f32.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b));
  return y;
}

/// The maximum of each element in a 32-bit word; NaN only if both are.
template <Dtype kDtype>
u32 packed_max(u32 a, u32 b) {
  u32 y;
  if constexpr (kDtype == Dtype::f32) {
    asm("max.f32 %0, %1, %2;" : "=r"(y) : "r"(a), "r"(b));
  } else if constexpr (kDtype == Dtype::f16) {
    asm("max.f16x2 %0, %1, %2;" : "=r"(y) : "r"(a), "r"(b));
  } else {
    asm("max.bf16x2 %0, %1, %2;" : "=r"(y) : "r"(a), "r"(b));
  }
  return y;
}

/// The minimum of each element in a 32-bit word; NaN if either is.
template <Dtype kDtype>
u32 packed_min_or_nan(u32 a, u32 b) {
  u32 y;
  if constexpr (kDtype == Dtype::f32) {
    asm("min.NaN.f32 %0, %1, %2;" : "=r"(y) : "r"(a), "r"(b));
  } else if constexpr (kDtype == Dtype::f16) {
    asm("min.NaN.f16x2 %0, %1, %2;" : "=r"(y) : "r"(a), "r"(b));
  } else {
    asm("min.NaN.bf16x2 %0, %1, %2;" : "=r"(y) : "r"(a), "r"(b));
  }
  return y;
}

/// All ones in each half of the word where a >= b, for 16-bit elements.
template <Dtype kDtype>
u32 packed_at_least(u32 a, u32 b) {
  u32 y;
  if constexpr (kDtype == Dtype::f16) {
    asm("set.ge.u32.f16x2 %0, %1, %2;" : "=r"(y) : "r"(a), "r"(b));
  } else if constexpr (__CUDA_ARCH__ >= 900) {
    asm("set.ge.u32.bf16x2 %0, %1, %2;" : "=r"(y) : "r"(a), "r"(b));
  } else {
    y = (bf16_to_f32(a) >= bf16_to_f32(b) ? 0xffffU : 0) |
        (bf16_to_f32(a >> 16) >= bf16_to_f32(b >> 16) ? 0xffff0000U : 0);
  }
  return y;
}

/// Each digit of the selector picks a byte. With 8 added, it repeats that byte's top bit instead.
template <u32 kSelector>
u32 permute_bytes(u32 word) {
  u32 y;
  asm("prmt.b32 %0, %1, 0, %2;" : "=r"(y) : "r"(word), "n"(kSelector));
  return y;
}

/// Starts copying the first `bytes` of an aligned word, which are 2 or 4, to shared memory.
inline void copy_word_async(u32* shared, const void* global, u32 bytes) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(
                   static_cast<u32>(__cvta_generic_to_shared(shared))),
               "l"(global), "r"(bytes)
               : "memory");
}

/// Waits for this thread's copies.
inline void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

#if __CUDA_ARCH__ >= 900

inline u32 cluster_size() {
  u32 size;
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(size));
  return size;
}

inline u32 cluster_rank() {
  u32 rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

/// Publishes this block's shared memory to the cluster. Without the restricted fences, which need
/// NVRTC 12.8, it waits for a fence over all of the GPU's memory.
///
/// Like __syncthreads, it is for whole warps. A barrier that is not `aligned` makes the compiler
/// guard every later shuffle against divergence.
inline void cluster_barrier() {
  __syncwarp();
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
  asm volatile(
      "fence.release.sync_restrict::shared::cta.cluster;\n\t"
      "barrier.cluster.arrive.relaxed.aligned;\n\t"
      "barrier.cluster.wait.aligned;" ::
          : "memory");
#else
  asm volatile("barrier.cluster.arrive.aligned;\n\tbarrier.cluster.wait.aligned;" ::: "memory");
#endif
}

/// A barrier that publishes no writes, and so does not wait for them.
inline void cluster_barrier_relaxed() {
  __syncwarp();
  asm volatile("barrier.cluster.arrive.relaxed.aligned;\n\tbarrier.cluster.wait.aligned;" ::
                   : "memory");
}

template <class T>
const T* in_block(const T* shared, u32 rank) {
  const T* mapped;
  asm("mapa.u64 %0, %1, %2;" : "=l"(mapped) : "l"(shared), "r"(rank));
  return mapped;
}

#else  // A row has one block.

inline u32 cluster_size() { return 1; }
inline u32 cluster_rank() { return 0; }
inline void cluster_barrier() { __syncthreads(); }
inline void cluster_barrier_relaxed() { __syncthreads(); }

template <class T>
const T* in_block(const T* shared, u32 /*rank*/) {
  return shared;
}

#endif

}  // namespace srt::ptx
