#include "arguments.hpp"

#include <fmt/ranges.h>

#include <algorithm>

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

constexpr std::string_view kUneven = "a view with steps, or a reversed or transposed one";

bool same_but_for_ones(std::span<const std::int64_t> one, std::span<const std::int64_t> other) {
  const auto counts = [](std::int64_t extent) { return extent != 1; };
  for (auto a = one.begin(), b = other.begin();; ++a, ++b) {
    a = std::find_if(a, one.end(), counts);
    b = std::find_if(b, other.end(), counts);
    if (a == one.end() || b == other.end()) return a == one.end() && b == other.end();
    if (*a != *b) return false;
  }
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

Extents extended(Extents shape, std::int64_t extent) {
  shape.push_back(extent);
  return shape;
}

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
  given_.reserve(nb::len(keywords));
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(keywords.ptr(), &at, &key, &value) != 0;) {
    if (value == Py_None) continue;
    Py_ssize_t size = 0;
    const char* name = PyUnicode_AsUTF8AndSize(key, &size);
    if (name == nullptr) throw nb::python_error();
    if (size == 0) throw nb::type_error("a keyword has no name");
    const Given*& first = chains_[chain_of(name)];
    first = &given_.emplace_back(std::string_view(name, size), value, first);
  }
}

const Arguments::Given* Arguments::find(const char* name, const Given* first) {
  for (const Given* given = first; given != nullptr; given = given->next) {
    if (given->asked_as == name) return given;
  }
  const std::string_view wanted = name;
  for (const Given* given = first; given != nullptr; given = given->next) {
    if (given->name != wanted) continue;
    given->asked_as = name;
    return given;
  }
  return nullptr;
}

void Arguments::refuse_unread() const {
  for (const Given& given : given_) {
    if (given.asked_as == nullptr)
      reject_type(std::string(given.name).c_str(), "set", "None, since this call does not use it");
  }
}

void Arguments::excuse(std::initializer_list<const char*> names) const {
  for (const char* name : names) static_cast<void>(find(name));
}

std::optional<float> Arguments::real(const char* name) const {
  const nb::handle value = value_of(name);
  if (!value.is_valid()) return std::nullopt;
  if (!is_number(value, "Real")) reject_type(name, type_of(value), "a number");
  double number = 0;
  if (!nb::try_cast(value, number)) reject(name, "too large", "finite");
  return static_cast<float>(number);
}

std::optional<std::int64_t> Arguments::integer(const char* name) const {
  const nb::handle value = value_of(name);
  if (!value.is_valid()) return std::nullopt;
  if (!is_number(value, "Integral")) reject_type(name, type_of(value), "an integer");
  std::int64_t number = 0;
  if (!nb::try_cast(nb::int_(value), number)) reject(name, "too large", "from -2^63 to 2^63 - 1");
  return number;
}

std::optional<bool> Arguments::flag(const char* name) const {
  const nb::handle value = value_of(name);
  if (!value.is_valid()) return std::nullopt;
  if (!PyBool_Check(value.ptr())) reject_type(name, type_of(value), "True or False");
  return value.ptr() == Py_True;
}

const char* Arguments::text(const char* name) const {
  const nb::handle value = value_of(name);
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
  const Given* given = find(name);
  if (given == nullptr) reject_type(name, "None", "an array");
  if (!given->view || writable) given->view = views_.add(name, given->value, dtypes, writable);
  View view = *given->view;
  if (std::ranges::count(dtypes, view.dtype) == 0) reject_dtype(name, given->value, dtypes);
  view.dtype = std::abs(view.dtype);
  if (first_name_ == nullptr) {
    first_name_ = name;
    device_ = view.device;
  } else if (view.device != device_) {
    reject(name, device_name(view.device),
           fmt::format("{}, with {}", device_name(device_), first_name_));
  }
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
    reject(name, kUneven, "made of contiguous rows; pass a contiguous copy");
  }
  return rows;
}

Rows Arguments::flat_rows(const char* name, Dtypes dtypes) {
  const View view = array(name, dtypes);
  if (view.shape.empty()) reject(name, shape_name(view.shape), "one row, or several");
  const auto leading = view.shape.first(view.shape.size() - 1);
  const std::int64_t width = view.shape.back();
  const std::optional<std::int64_t> stride = view.even_step(leading.size(), width);
  if (!stride || (*stride != 0 && *stride < width) ||
      (width > 1 && view.size() > 0 && view.strides[leading.size()] != 1)) {
    reject(name, kUneven, "made of contiguous rows, evenly spaced; pass a contiguous copy");
  }
  return {.data = view.data,
          .dtype = view.dtype,
          .count = product(leading),
          .width = width,
          .stride = *stride,
          .leading = {leading.begin(), leading.end()}};
}

bool Arguments::has_array(const char* name) const {
  return has(name) && !is_number(value_of(name), "Real");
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

Output Arguments::spaced(const char* name, Dtypes dtypes, const Extents& rows, std::int64_t width,
                         bool writable) {
  if (!has(name)) return {};
  const View view = array(name, dtypes, writable);
  std::size_t row_axes = view.shape.size();
  if (width != 1) {
    while (row_axes > 0 && view.shape[row_axes - 1] == 1) --row_axes;
    if (row_axes > 0) --row_axes;
  }
  if (!same_but_for_ones(view.shape.first(row_axes), rows) ||
      product(view.shape.subspan(row_axes)) != width) {
    reject(name, shape_name(view.shape), shape_name(width != 1 ? extended(rows, width) : rows));
  }
  const std::optional<std::int64_t> stride = view.even_step(row_axes, width);
  if (!stride || *stride < width || (width > 1 && view.size() > 0 && view.strides[row_axes] != 1))
    reject(name, kUneven, "made of contiguous rows, evenly spaced and apart");
  return {view.data, view.dtype, *stride};
}

Output Arguments::dense(const char* name, Dtypes dtypes, const Extents& shape, bool writable) {
  if (!has(name)) return {};
  const View view = array(name, dtypes, writable);
  if (!same_but_for_ones(view.shape, shape))
    reject(name, shape_name(view.shape), shape_name(shape));
  if (!view.is_dense()) reject(name, "a view with gaps", "contiguous");
  return {view.data, view.dtype};
}

std::uint32_t* Arguments::status(const Extents& shape) {
  return static_cast<std::uint32_t*>(dense("status", {SAMPLING_RT_I32, kU32}, shape).data);
}

sampling_rt_array Arguments::per_row(const char* name, Dtypes dtypes,
                                     std::span<const std::int64_t> rows) {
  return has(name) ? per_row(name, array(name, dtypes), rows) : sampling_rt_array{};
}

sampling_rt_array Arguments::per_row(const char* name, const View& view,
                                     std::span<const std::int64_t> rows) {
  if (view.size() == 1) return {view.data, view.dtype, SAMPLING_RT_SINGLE};
  const bool is_list = view.shape.size() == 1 || (view.shape.size() == 2 && view.shape[1] == 1);
  if (is_list ? view.size() != product(rows) : !std::ranges::equal(view.shape, rows))
    reject(name, shape_name(view.shape), shape_name(rows) + ", or have one element");
  const std::optional<std::int64_t> step = view.even_step(view.shape.size(), 1);
  if (step != 1 && step != 0)
    reject(name, "a view with steps", "contiguous, or one element repeated");
  return {view.data, view.dtype, step == 1 ? SAMPLING_RT_PER_ROW : SAMPLING_RT_REPEATED};
}

void Arguments::parameter(const char* name, std::int64_t rows, float& scalar,
                          sampling_rt_array& array) {
  if (has(name) && is_number(value_of(name), "Real")) {
    scalar = real(name).value_or(scalar);
  } else {
    array = per_row(name, kParameterDtypes, {&rows, 1});
  }
}

void Arguments::parameter(const char* name, std::int64_t rows, std::int64_t& scalar,
                          sampling_rt_array& array) {
  if (has(name) && is_number(value_of(name), "Real")) {
    scalar = integer(name).value_or(scalar);
  } else {
    array = per_row(name, kIntegerDtypes, {&rows, 1});
  }
}

void Arguments::parameter(const char* name, std::int64_t rows, std::uint64_t& scalar,
                          sampling_rt_array& array) {
  if (has(name) && is_number(value_of(name), "Real")) {
    scalar = bits_from(name, value_of(name));
  } else {
    array = per_row(name, kBitsDtypes, {&rows, 1});
  }
}

}  // namespace srt::python
