// The keywords of one call, checked and turned into what the C ABI takes.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <sampling_rt/sampling_rt.h>

#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace srt::python {

namespace nb = nanobind;

using Dtypes = std::initializer_list<sampling_rt_dtype>;
using Extents = std::vector<std::int64_t>;

constexpr Dtypes kScoreDtypes{SAMPLING_RT_F32, SAMPLING_RT_F16, SAMPLING_RT_BF16};
constexpr Dtypes kRealDtypes{SAMPLING_RT_F32, SAMPLING_RT_F64};
constexpr Dtypes kIntegerDtypes{SAMPLING_RT_I32, SAMPLING_RT_I64};

/// An array of one row, or of several with a stride of their own.
struct Rows {
  const void* data = nullptr;
  sampling_rt_dtype dtype = 0;
  std::int64_t count = 0;
  std::int64_t width = 0;
  std::int64_t stride = SAMPLING_RT_DENSE;
  Extents leading;  ///< The shape without the columns.
};

struct Output {
  void* data = nullptr;
  sampling_rt_dtype dtype = 0;
};

/// Sets the Python function that turns an array into something with DLPack.
void set_exporter(nb::handle exporter);

/// Names are string literals. A keyword that is None, or absent, leaves its target as it is. Every
/// array must be on the device of the first, and is held for as long as this lives.
class Arguments {
 public:
  explicit Arguments(nb::handle keywords) : keywords_(keywords) {}

  /// A GPU's ordinal, or SAMPLING_RT_DEVICE_CPU.
  [[nodiscard]] std::int32_t device() const { return device_; }

  [[nodiscard]] bool has(const char* name) const { return find(name).is_valid(); }
  [[nodiscard]] std::optional<std::int64_t> integer(const char* name) const;
  [[nodiscard]] std::optional<bool> flag(const char* name) const;
  [[nodiscard]] const char* text(const char* name) const;

  /// The position of the keyword's text among `choices`, and 0 for None.
  [[nodiscard]] std::int32_t choice(const char* name,
                                    std::initializer_list<std::string_view> choices) const;

  Rows rows(const char* name, Dtypes dtypes);

  /// A dense array of that shape. Nothing is written unless it is `writable`.
  Output dense(const char* name, Dtypes dtypes, const Extents& shape, bool writable = true);

  std::uint32_t* status(const Extents& shape);

  /// An array with an element for each of `rows`, or with one for all.
  sampling_rt_array per_row(const char* name, Dtypes dtypes, std::int64_t rows);

  /// Each takes a number, or an array as `per_row` does. A seed or a position may be unsigned.
  void parameter(const char* name, std::int64_t rows, float& scalar, sampling_rt_array& array);
  void parameter(const char* name, std::int64_t rows, std::int64_t& scalar,
                 sampling_rt_array& array);
  void parameter(const char* name, std::int64_t rows, std::uint64_t& scalar,
                 sampling_rt_array& array);

 private:
  struct Array {
    nb::ndarray<nb::ro> memory;
    sampling_rt_dtype dtype;
  };

  [[nodiscard]] nb::handle find(const char* name) const;
  Array array(const char* name, Dtypes dtypes, bool writable);

  nb::handle keywords_;
  std::vector<nb::ndarray<nb::ro>> held_;
  const char* first_name_ = nullptr;
  std::int32_t device_ = SAMPLING_RT_DEVICE_CPU;
};

/// A Python integer from -2^63 to 2^64 - 1, in two's complement.
std::uint64_t bits_from(const char* name, nb::handle value);

}  // namespace srt::python
