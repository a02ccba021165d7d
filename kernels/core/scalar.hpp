// Scalar types and the few IEEE operations that host and device spell differently.
//
// Everything in kernels/core is compiled twice: by NVRTC, where every function is a device
// function, and by the host compiler for the CPU back end. Both have contraction turned off, so a
// multiply and an add are fused only where `fused` says so.
#pragma once

#ifdef __CUDACC_RTC__
#define SRT_OUT_OF_LINE __noinline__
#define SRT_ROLLED _Pragma("unroll 1")
#define SRT_UNROLLED _Pragma("unroll")
#else
#include <bit>
#include <cmath>
#define SRT_OUT_OF_LINE
#define SRT_ROLLED
#define SRT_UNROLLED
#endif

namespace srt {

using u8 = unsigned char;
using u16 = unsigned short;
using i16 = short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i32 = int;
using i64 = long long;

constexpr float kLargestFloat = 0x1.fffffep127F;
constexpr i64 kLargestInt32 = 0x7fffffff;
constexpr u32 kInfinityBits = 0x7f800000U;

#ifdef __CUDACC_RTC__
inline u32 bits_of(float x) { return __float_as_uint(x); }
inline float float_of(u32 bits) { return __uint_as_float(bits); }
inline float fused(float a, float b, float c) { return __fmaf_rn(a, b, c); }
inline float at_least(float x, float low) { return fmaxf(x, low); }
inline float saturated(float x) { return __saturatef(x); }
inline double square_root(double x) { return __dsqrt_rn(x); }
inline u64 high_product(u64 a, u64 b) { return __umul64hi(a, b); }
inline u32 lowest_bit(u64 bits) { return __ffsll(bits) - 1; }
inline float f16_to_f32(u16 bits) {
  float y;
  asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(bits));
  return y;
}
#else
inline u32 bits_of(float x) { return std::bit_cast<u32>(x); }
inline float float_of(u32 bits) { return std::bit_cast<float>(bits); }
inline float fused(float a, float b, float c) { return std::fma(a, b, c); }
/// `low` when x is NaN, as on the device.
inline float at_least(float x, float low) { return x > low ? x : low; }
/// Within 0 and 1, and 0 for NaN.
inline float saturated(float x) { return at_least(x, 0) < 1 ? at_least(x, 0) : 1; }
inline double square_root(double x) { return std::sqrt(x); }
inline u64 high_product(u64 a, u64 b) {
  __extension__ using Wide = unsigned __int128;
  return static_cast<u64>(static_cast<Wide>(a) * b >> 64);
}
inline u32 lowest_bit(u64 bits) { return static_cast<u32>(std::countr_zero(bits)); }
inline float f16_to_f32(u16 bits) {
  const u32 sign = (bits & 0x8000U) << 16;
  const u32 magnitude = (bits & 0x7fffU) << 13;
  if ((bits & 0x7c00U) == 0x7c00U) return float_of(sign | kInfinityBits | magnitude);
  if ((bits & 0x7c00U) == 0)
    return float_of(sign | bits_of(static_cast<float>(bits & 0x3ffU) * 0x1p-24F));
  return float_of(sign | (magnitude + ((127U - 15U) << 23)));
}
#endif

inline float bf16_to_f32(u16 bits) { return float_of(u32{bits} << 16); }

inline float infinity() { return float_of(kInfinityBits); }

template <class T>
constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

template <class T>
constexpr T clamped(T x, T low, T high) {
  return lesser(greater(x, low), high);
}

template <class T>
constexpr T divide_up(T a, T b) {
  return (a + b - 1) / b;
}

enum class Dtype : u32 { f32, f16, bf16 };

constexpr u32 size_of(Dtype dtype) { return dtype == Dtype::f32 ? 4 : 2; }

constexpr float largest_of(Dtype dtype) {
  return dtype == Dtype::f32 ? kLargestFloat : dtype == Dtype::f16 ? 65504 : 0x1.fep127F;
}

/// A 32-bit word whose every element is -inf.
constexpr u32 minus_infinity_word(Dtype dtype) {
  return dtype == Dtype::f32 ? 0xff800000U : dtype == Dtype::f16 ? 0xfc00fc00U : 0xff80ff80U;
}

}  // namespace srt
