#include "arguments.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "common/error.hpp"
#include "common/text.hpp"

namespace srt::python {
namespace {

std::string type_of(nb::handle value) {
  return fmt::format("of type {}", nb::inst_name(value).c_str());
}

std::string shape_name(std::span<const std::int64_t> shape) {
  return fmt::format("of shape ({}{})", fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
}

std::string device_name(std::int32_t device) {
  return device == SAMPLING_RT_DEVICE_CPU ? "on the host" : fmt::format("on cuda:{}", device);
}

/// Python's or NumPy's. An array with no dimensions is not one, since its value may be on a GPU.
bool is_number(nb::handle value, const char* abstract_type) {
  if (has_direct_type(value)) return false;
  if (PyBool_Check(value.ptr())) return false;
  if (PyLong_Check(value.ptr())) return true;
  if (PyFloat_Check(value.ptr())) return std::string_view(abstract_type) == "Real";
  static const nb::handle dlpack = nb::str("__dlpack__").release();
  return !nb::hasattr(value, dlpack) &&
         nb::isinstance(value, nb::module_::import_("numbers").attr(abstract_type));
}

}  // namespace

std::uint64_t bits_from(const char* name, nb::handle value) {
  if (!is_number(value, "Integral")) reject_type(name, type_of(value), "an integer");
  const nb::int_ whole(value);
  std::int64_t as_signed = 0;
  std::uint64_t as_unsigned = 0;
  if (nb::try_cast(whole, as_signed)) return static_cast<std::uint64_t>(as_signed);
  if (!nb::try_cast(whole, as_unsigned)) reject(name, "too large", "from -2^63 to 2^64 - 1");
  return as_unsigned;
}

Arguments::Arguments(nb::handle keywords) {
  given_.reserve(static_cast<std::size_t>(PyDict_Size(keywords.ptr())));
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(keywords.ptr(), &at, &key, &value) != 0;) {
    if (value == Py_None) continue;
    const char* name = PyUnicode_AsUTF8AndSize(key, nullptr);
    if (name == nullptr) throw nb::python_error();
    const Given*& first = by_initial_[static_cast<unsigned char>(name[0]) % by_initial_.size()];
    first = &given_.emplace_back(Given{name, value, first});
  }
}

nb::handle Arguments::find(const char* name) const {
  const Given* given = by_initial_[static_cast<unsigned char>(name[0]) % by_initial_.size()];
  while (given != nullptr && (given->name[1] != name[1] || std::strcmp(given->name, name) != 0))
    given = given->next;
  return given == nullptr ? nb::handle() : given->value;
}

std::optional<float> Arguments::real(const char* name) const {
  const nb::handle value = find(name);
  if (!value.is_valid()) return std::nullopt;
  if (!is_number(value, "Real")) reject_type(name, type_of(value), "a number");
  double number = 0;
  if (!nb::try_cast(value, number)) reject(name, "too large", "finite");
  return static_cast<float>(number);
}

std::optional<std::int64_t> Arguments::integer(const char* name) const {
  const nb::handle value = find(name);
  if (!value.is_valid()) return std::nullopt;
  if (!is_number(value, "Integral")) reject_type(name, type_of(value), "an integer");
  std::int64_t number = 0;
  if (!nb::try_cast(nb::int_(value), number)) reject(name, "too large", "from -2^63 to 2^63 - 1");
  return number;
}

std::optional<bool> Arguments::flag(const char* name) const {
  const nb::handle value = find(name);
  if (!value.is_valid()) return std::nullopt;
  if (!PyBool_Check(value.ptr())) reject_type(name, type_of(value), "True or False");
  return value.ptr() == Py_True;
}

const char* Arguments::text(const char* name) const {
  const nb::handle value = find(name);
  if (!value.is_valid()) return nullptr;
  if (!nb::isinstance<nb::str>(value)) reject_type(name, type_of(value), "a str");
  Py_ssize_t size = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(value.ptr(), &size);
  if (bytes == nullptr || std::ssize(std::string_view(bytes)) != size) {
    PyErr_Clear();
    reject(name, nb::repr(value).c_str(), "valid Unicode with no null character");
  }
  return bytes;
}

std::int32_t Arguments::choice(const char* name,
                               std::initializer_list<std::string_view> choices) const {
  const char* given = text(name);
  if (given == nullptr) return 0;
  const auto* found = std::ranges::find(choices, given);
  if (found == choices.end())
    reject(name, in_quotes(given), fmt::format("{}", fmt::join(choices, " or ")));
  return static_cast<std::int32_t>(found - choices.begin());
}

View Arguments::array(const char* name, Dtypes dtypes, bool writable) {
  const nb::handle value = find(name);
  if (!value.is_valid()) reject_type(name, "None", "an array");
  View view = view_of(name, value, dtypes, writable);
  if (first_name_ == nullptr) {
    first_name_ = name;
    device_ = view.device;
  } else if (view.device != device_) {
    reject(name, device_name(view.device),
           fmt::format("{}, with {}", device_name(device_), first_name_));
  }
  if (view.owner.is_valid()) held_.push_back(view.owner);
  return view;
}

Rows Arguments::rows(const char* name, Dtypes dtypes, Layout layout, bool writable) {
  const View view = array(name, dtypes, writable);
  const std::size_t axes = view.shape.size();
  if (axes < layout.fewest_axes || axes > layout.most_axes)
    reject(name, shape_name(view.shape), layout.description);
  Rows rows{.data = view.data,
            .dtype = view.dtype,
            .width = view.shape.back(),
            .leading = {view.shape.begin(), view.shape.end() - 1}};
  rows.count = axes == 1 ? 1 : view.shape[axes - 2];
  const auto stride = [&](std::size_t axis, std::int64_t otherwise) {
    return view.shape[axis] > 1 && view.size() > 0 ? view.strides[axis] : otherwise;
  };
  rows.stride = axes == 1 ? rows.width : stride(axes - 2, rows.width);
  rows.outer_stride = axes == 3 ? stride(0, rows.count * rows.stride) : rows.count * rows.stride;
  const auto overlaps = [&](std::int64_t step) { return step != 0 && step < rows.width; };
  if (stride(axes - 1, 1) != 1 || overlaps(rows.stride) || overlaps(rows.outer_stride)) {
    reject(name, "a view with steps, or a reversed or transposed one",
           "made of contiguous rows; pass a contiguous copy");
  }
  return rows;
}

sampling_rt_lists Arguments::lists(const char* name, Dtypes dtypes, std::int64_t count,
                                   Layout layout) {
  if (!has(name)) return {};
  const Rows given = rows(name, dtypes, layout);
  if (given.count != count && given.count != 1)
    reject(name, fmt::format("of {} rows", given.count),
           fmt::format("of {}, or of one for all", count));
  return given.as_lists(name);
}

sampling_rt_lists Rows::as_lists(const char* name) const {
  if (width != static_cast<std::int32_t>(width))
    reject(name, fmt::format("{} wide", width), "below 2^31");
  return {data, dtype, static_cast<std::int32_t>(width), count == 1 ? 0 : stride};
}

Output Arguments::dense(const char* name, Dtypes dtypes, const Extents& shape, bool writable) {
  if (!has(name)) return {};
  const View view = array(name, dtypes, writable);
  if (!std::ranges::equal(view.shape, shape))
    reject(name, shape_name(view.shape), shape_name(shape));
  if (!view.is_dense()) reject(name, "a view with gaps", "contiguous");
  return {view.data, view.dtype};
}

std::uint32_t* Arguments::status(const Extents& shape) {
  return static_cast<std::uint32_t*>(dense("status", {SAMPLING_RT_I32, kU32}, shape).data);
}

sampling_rt_array Arguments::per_row(const char* name, Dtypes dtypes, std::int64_t rows,
                                     std::int64_t columns) {
  if (!has(name)) return {};
  const View view = array(name, dtypes, false);
  const std::int64_t size = view.size();
  const bool fits = view.shape.size() < 2 || (view.shape.size() == 2 && view.shape[1] == columns);
  if (!fits || (size != rows * columns && size != 1)) {
    reject(name, shape_name(view.shape),
           fmt::format("{}, or have one element",
                       shape_name(columns == 1 ? Extents{rows} : Extents{rows, columns})));
  }
  if (!view.is_dense()) reject(name, "a view with steps", "contiguous");
  return {view.data, view.dtype, size == 1 ? 1 : 0};
}

void Arguments::parameter(const char* name, std::int64_t rows, float& scalar,
                          sampling_rt_array& array) {
  if (has(name) && is_number(find(name), "Real")) {
    scalar = real(name).value_or(scalar);
  } else {
    array = per_row(name, kRealDtypes, rows);
  }
}

void Arguments::parameter(const char* name, std::int64_t rows, std::int64_t& scalar,
                          sampling_rt_array& array) {
  if (has(name) && is_number(find(name), "Real")) {
    scalar = integer(name).value_or(scalar);
  } else {
    array = per_row(name, kIntegerDtypes, rows);
  }
}

void Arguments::parameter(const char* name, std::int64_t rows, std::uint64_t& scalar,
                          sampling_rt_array& array) {
  if (has(name) && is_number(find(name), "Real")) {
    scalar = bits_from(name, find(name));
  } else {
    array = per_row(name, {SAMPLING_RT_I32, SAMPLING_RT_I64, kU64}, rows);
  }
}

}  // namespace srt::python
