// A kernel may start before the one ahead of it in the stream has ended. That needs sm_90.
#pragma once

#include "core/scalar.hpp"

namespace srt {

#if defined(__CUDACC_RTC__) && __CUDA_ARCH__ >= 900

/// A thread calls this before it touches global memory.
inline void wait_for_earlier_kernels() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

/// A next kernel that waits in that way may start once every block has called this.
inline void let_next_kernel_start() { asm volatile("griddepcontrol.launch_dependents;"); }

/// The same, but not for a grid that takes most multiprocessors once. Where its rows differ in
/// work, a like grid behind it would put two blocks on each that falls idle, and take a quarter
/// longer.
inline void let_next_kernel_start_unless_crowded() {
  u32 multiprocessors;
  asm("mov.u32 %0, %%nsmid;" : "=r"(multiprocessors));
  if (2 * gridDim.x <= multiprocessors || gridDim.x > multiprocessors) let_next_kernel_start();
}

#else

inline void wait_for_earlier_kernels() {}
inline void let_next_kernel_start() {}
inline void let_next_kernel_start_unless_crowded() {}

#endif

}  // namespace srt
