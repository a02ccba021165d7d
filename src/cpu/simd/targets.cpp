// Compiles the passes for each instruction set, and finds those that the processor has.
//
// Only Highway's headers are used. Distributions ship its detection of processors as a shared
// library, which a wheel or a copied build would have to carry along.
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <functional>

#include "core/verdict.hpp"
#include "cpu/row.hpp"
#include "cpu/simd/passes.hpp"

// Its assertions would need that library.
#define HWY_IS_DEBUG_BUILD 0
// No pass needs these, and some virtual machines hide them.
#define HWY_DISABLE_PCLMUL_AES
#define HWY_COMPILE_ALL_ATTAINABLE
#ifdef __x86_64__
#define SRT_VECTOR_TARGETS (HWY_AVX3 | HWY_AVX2 | HWY_SSE4)
#elif defined(__aarch64__)
#define SRT_VECTOR_TARGETS HWY_NEON
#else
#define SRT_VECTOR_TARGETS 0
#endif
#define HWY_BASELINE_TARGETS HWY_SCALAR
#define HWY_BROKEN_EMU128 1  // So that the fallback has one lane with every compiler.
#define HWY_DISABLED_TARGETS (~(SRT_VECTOR_TARGETS | HWY_SCALAR))

// This includes the present file again for each target, with another HWY_NAMESPACE.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/targets.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace srt::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Each pass is HWY_FLATTEN, because only what is inlined into it gets its instruction set.
#include "cpu/simd/keys-inl.hpp"
#include "cpu/simd/rows-inl.hpp"
#include "cpu/simd/weights-inl.hpp"

constexpr Passes kPasses{
    .name = HWY_TARGET == HWY_AVX3   ? "avx512"
            : HWY_TARGET == HWY_AVX2 ? "avx2"
            : HWY_TARGET == HWY_SSE4 ? "sse4"
            : HWY_TARGET == HWY_NEON ? "neon"
                                     : "scalar",
    .widen = widen,
    .narrow = narrow,
    .rank_probabilities = rank_probabilities,
    .mask = mask,
    .drop_nans = drop_nans,
    .scan = scan,
    .count_from = count_from,
    .gather = gather,
    .mark_kept = mark_kept,
    .arrange = arrange,
    .sum_ratios = sum_ratios,
    .sum_moments = sum_moments,
    .sum_depths = sum_depths,
    .running_weights = running_weights,
    .mass_of = mass_of,
    .moment_of = moment_of,
    .filter = filter,
    .gradient = gradient,
    .residual_weights = residual_weights,
};

}  // namespace
}  // namespace srt::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace srt::cpu {

std::span<const Passes* const> supported_passes() {
#ifdef __x86_64__
  static constexpr std::array kAll{&N_AVX3::kPasses, &N_AVX2::kPasses, &N_SSE4::kPasses,
                                   &N_SCALAR::kPasses};
  __builtin_cpu_init();
  const bool sse4 = __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("popcnt");
  // Every processor with these also has F16C, which some compilers cannot ask for.
  const bool avx2 = sse4 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw");
  return std::span(kAll).subspan(avx512 ? 0 : avx2 ? 1 : sse4 ? 2 : 3);
#elif HWY_TARGETS & HWY_NEON
  static constexpr std::array kAll{&N_NEON::kPasses, &N_SCALAR::kPasses};
  return kAll;
#else
  static constexpr std::array kAll{&N_SCALAR::kPasses};
  return kAll;
#endif
}

}  // namespace srt::cpu
#endif
