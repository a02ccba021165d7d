// Device time by the benchmark's method; docs/performance.md describes it.
#pragma once

#include <functional>
#include <vector>

#include "tools/common/gpu.hpp"

namespace srt::bench {

double median(std::vector<double> values);

class Timer {
 public:
  /// The device's context is current.
  explicit Timer(const driver::Device& device);

  [[nodiscard]] const tools::Stream& stream() const { return stream_; }

  /// Microseconds for each call, of one graph with enqueue(0) to enqueue(calls - 1).
  double time(std::int64_t calls, const std::function<void(std::int64_t)>& enqueue) const;

  /// R: the same for a kernel that only reads `bytes`, from `first` on.
  [[nodiscard]] double time_reading(const char* first, std::size_t bytes, std::int64_t calls) const;

  /// The same on memory of its own, for work whose bytes lie in several places.
  [[nodiscard]] double time_reading(std::size_t bytes, std::int64_t calls) const;

  /// The cheapest launch there is, to compare host time with.
  void launch_bare() const;

 private:
  void enqueue_read(const char* first, std::size_t bytes, unsigned loads_per_thread) const;

  unsigned multiprocessors_;
  tools::Stream stream_;
  driver::Function read_;
  driver::DeviceMemory eviction_;
};

}  // namespace srt::bench
