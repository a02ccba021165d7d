// The memory of a Python array, through DLPack.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <sampling_rt/sampling_rt.h>

#include <array>
#include <initializer_list>
#include <optional>
#include <span>
#include <vector>

namespace srt::python {

namespace nb = nanobind;

using Dtypes = std::initializer_list<sampling_rt_dtype>;

/// Dtypes that the C ABI has no name for. An unsigned one is the negative of its signed twin.
constexpr sampling_rt_dtype kU32 = -SAMPLING_RT_I32;
constexpr sampling_rt_dtype kU64 = -SAMPLING_RT_I64;
constexpr sampling_rt_dtype kBool = 100;

/// Sets the Python function that turns an array into something with DLPack. It also gets the
/// array's name, and whether it will be written.
void set_exporter(nb::handle exporter);

/// Lets tensors of exactly this type be read through DLPack's C exchange API, with no capsule.
/// `mark_written` takes a tuple of those that a call writes.
void set_direct_type(nb::handle type, nb::handle mark_written);

bool has_direct_type(nb::handle value);

std::int64_t product(std::span<const std::int64_t> shape);

/// Valid while the array lives and keeps its shape.
struct View {
  void* data;
  sampling_rt_dtype dtype;
  std::int32_t device;  ///< A GPU's ordinal, or SAMPLING_RT_DEVICE_CPU.
  std::span<const std::int64_t> shape;
  const std::int64_t* strides;

  [[nodiscard]] std::int64_t size() const { return product(shape); }

  /// The step between neighbours, if the first `axes` can be taken as one. `otherwise` if they have
  /// no two elements.
  [[nodiscard]] std::optional<std::int64_t> even_step(std::size_t axes,
                                                      std::int64_t otherwise) const;

  [[nodiscard]] bool is_dense() const { return even_step(shape.size(), 1) == 1; }
};

/// Whether it has the direct type, and does not negate its memory. That never changes.
bool is_plain_tensor(nb::handle value);

/// Of a plain tensor, and nothing if that is unusual in any other way.
std::optional<View> borrow(nb::handle value);

/// Tells torch of the tensors that a call writes, so that autograd can refuse stale ones.
void mark_written(nb::handle written);

/// Holds the arrays of one call.
class Views {
 public:
  View add(const char* name, nb::handle value, Dtypes dtypes, bool writable);

  /// For `mark_written`.
  [[nodiscard]] nb::object written() const;

 private:
  std::vector<nb::ndarray<nb::ro>> capsules_;
  std::array<PyObject*, 16> written_;
  std::size_t written_count_ = 0;
};

[[noreturn]] void reject_dtype(const char* name, nb::handle value, Dtypes allowed);

[[noreturn]] void reject_type(const char* name, std::string_view given, std::string_view allowed);

}  // namespace srt::python
