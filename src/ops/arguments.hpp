// What every operation does with its arguments: check them, and stage them from host memory.
#pragma once

#include <vector>

#include "ops/kernel.hpp"
#include "shared/parameter.hpp"

namespace srt::ops {

/// Refuses a stream or a number of blocks that the kernel's device cannot take.
void check_route(const Kernel& kernel, Route route, CUstream stream);

/// Null passes.
void check_pointer(std::string_view field, const void* pointer, std::size_t alignment);

void check_required(std::string_view field, const void* pointer, std::size_t alignment);

template <class Parameter>
void check_array(std::string_view field, const Parameter& parameter) {
  check_pointer(field, parameter.array, parameter.wide ? 8 : 4);
}

inline void check_table(std::string_view field, const Table& table) {
  check_pointer(field, table.data, table.element_bytes());
}

/// Points a call's pointers, unless they are null, at device memory that stands for the host's.
/// The context is current while it lives.
class Staging {
 public:
  explicit Staging(const driver::Context& context) : scope_(context) {}

  template <class T>
  void input(const T*& pointer, std::size_t bytes) {
    if (pointer != nullptr) pointer = inputs_.emplace_back(pointer, bytes).template get<T>();
  }

  template <class Parameter>
  void parameter(Parameter& parameter, u32 rows) {
    const std::size_t count = parameter.per_row ? rows : 1;
    input(parameter.array, count * (parameter.wide ? 8 : 4));
  }

  void table(Table& table, u32 rows) {
    input(table.data, ((rows - 1) * table.row_stride + table.width) * table.element_bytes());
  }

  /// What a launch does not write stays as the host has it.
  template <class T>
  void output(T*& pointer, std::size_t bytes) {
    if (pointer == nullptr) return;
    outputs_.push_back({driver::DeviceMemory(pointer, bytes), pointer, bytes});
    pointer = outputs_.back().device.get<T>();
  }

  /// Waits for the default stream, and copies the outputs to the host.
  void finish() const {
    for (const Output& output : outputs_) output.device.download(output.host, output.bytes);
  }

 private:
  struct Output {
    driver::DeviceMemory device;
    void* host;
    std::size_t bytes;
  };

  driver::ContextScope scope_;
  std::vector<driver::DeviceMemory> inputs_;
  std::vector<Output> outputs_;
};

}  // namespace srt::ops
