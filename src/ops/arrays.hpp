// The arrays that a call reads and writes. An operation lists them once, and from that list they
// are checked, and staged from host memory.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "core/parameter.hpp"
#include "ops/kernel.hpp"

namespace srt::ops {

/// Rows of `width` elements, which start `row_stride` elements apart.
struct Extent {
  u32 element_bytes;
  u64 width;
  u64 rows = 1;
  u64 row_stride = 0;

  [[nodiscard]] u64 row_bytes() const { return width * element_bytes; }
  [[nodiscard]] u64 stride_bytes() const { return row_stride * element_bytes; }
  [[nodiscard]] bool has_gaps() const { return rows > 1 && row_stride > width; }

  /// From the first element to the end of the last.
  [[nodiscard]] u64 span_bytes() const {
    return rows == 0 || width == 0 ? 0 : (rows - 1) * stride_bytes() + row_bytes();
  }
};

enum class Need { optional, required };

/// It refers to the pointers of a call's parameters, and allocates nothing.
class Arrays {
 public:
  struct Array {
    const char* name;
    void* field;  ///< Where the call holds its pointer.
    std::uintptr_t address;
    bool written;
    u32 element_bytes;
    u64 width;
    u64 rows;
    u64 row_stride;

    [[nodiscard]] Extent extent() const { return {element_bytes, width, rows, row_stride}; }
  };

  /// An array is an output if its pointer is not to const. One that is empty may always be null.
  template <class T>
  void add(const char* name, T*& pointer, Extent extent, Need need = Need::optional) {
    if (pointer == nullptr) {
      if (need == Need::required && extent.span_bytes() != 0) refuse_null(name);
      return;
    }
    items_.at(count_++) = {name,
                           static_cast<void*>(&pointer),
                           reinterpret_cast<std::uintptr_t>(pointer),
                           !std::is_const_v<T>,
                           extent.element_bytes,
                           extent.width,
                           extent.rows,
                           extent.row_stride};
  }

  template <class... Types>
  void add(const char* name, Parameter<Types...>& parameter, u32 rows) {
    add(name, parameter.array, {parameter.element_bytes(), parameter.per_row ? rows : 1});
  }

  void add(const char* name, Table& table, u32 rows) {
    add(name, table.data, {table.element_bytes(), table.width, rows, table.row_stride});
  }

  /// Refuses an array that is not aligned to its elements, and an output that overlaps another
  /// array. Blocks run in any order, and read their inputs more than once.
  void check() const;

  [[nodiscard]] std::span<const Array> all() const { return {items_.data(), count_}; }

 private:
  [[noreturn]] static void refuse_null(const char* name);

  std::array<Array, 96> items_;
  std::size_t count_ = 0;
};

/// Points a call's pointers at device copies of their arrays. The context is current while it
/// lives.
class Staging {
 public:
  Staging(const driver::Context& context, const Arrays& arrays);

  /// Waits for the default stream, and copies the outputs to the host.
  void finish() const;

 private:
  driver::ContextScope scope_;
  std::vector<std::pair<Arrays::Array, driver::DeviceMemory>> copies_;
};

}  // namespace srt::ops
