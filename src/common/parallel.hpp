// A loop whose iterations run on several threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

namespace srt {

inline std::size_t hardware_threads() { return std::max(std::thread::hardware_concurrency(), 1U); }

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
