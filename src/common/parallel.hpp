// A loop whose iterations run on several threads.
#pragma once

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

namespace srt {

/// The cores that the calling thread may run on, and so the threads that it starts.
inline std::size_t hardware_threads() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0) return CPU_COUNT(&cores);
  return std::max(std::thread::hardware_concurrency(), 1U);  // A cpu_set_t holds only 1024.
}

/// Calls body(i) for each i below `count`. An exception is rethrown once every thread has ended.
template <class Body>
void parallel_for(std::size_t count, Body body, std::size_t threads = hardware_threads()) {
  std::atomic<std::size_t> next = 0;
  std::vector<std::future<void>> workers(std::min(threads, count));
  for (auto& worker : workers) {
    worker = std::async(std::launch::async, [&] {
      for (std::size_t i = next++; i < count; i = next++) body(i);
    });
  }
  for (auto& worker : workers) worker.get();
}

}  // namespace srt
