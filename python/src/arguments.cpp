#include "arguments.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <unordered_map>

#include "common/error.hpp"
#include "common/text.hpp"

namespace srt::python {
namespace {

using Memory = nb::ndarray<nb::ro>;

nb::handle& exporter() {
  static nb::handle function;
  return function;
}

template <class T>
[[noreturn]] void reject_type(const char* name, const T& given, std::string_view allowed) {
  throw nb::type_error(fmt::format("{} is {}, but must be {}", name, given, allowed).c_str());
}

std::string type_of(nb::handle value) {
  return fmt::format("of type {}", nb::inst_name(value).c_str());
}

std::string shape_name(const Extents& shape) {
  return fmt::format("of shape ({}{})", fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
}

std::string device_name(std::int32_t device) {
  return device == SAMPLING_RT_DEVICE_CPU ? "on the host" : fmt::format("on cuda:{}", device);
}

Extents shape_of(const Memory& memory) {
  return {memory.shape_ptr(), memory.shape_ptr() + memory.ndim()};
}

bool is_dense(const Memory& memory) {
  std::int64_t expected = 1;
  for (std::size_t axis = memory.ndim(); axis-- > 0;) {
    if (memory.shape(axis) > 1 && memory.stride(axis) != expected) return memory.size() == 0;
    expected *= static_cast<std::int64_t>(memory.shape(axis));
  }
  return true;
}

struct NamedDtype {
  std::string_view name;
  nb::dlpack::dtype_code code;
  int bits;
  sampling_rt_dtype dtype;
};

/// Stand for the unsigned twins of I32 and I64, where only the bits matter.
constexpr sampling_rt_dtype kU32 = -SAMPLING_RT_I32;
constexpr sampling_rt_dtype kU64 = -SAMPLING_RT_I64;

constexpr std::array<NamedDtype, 8> kDtypes{{
    {"float32", nb::dlpack::dtype_code::Float, 32, SAMPLING_RT_F32},
    {"float16", nb::dlpack::dtype_code::Float, 16, SAMPLING_RT_F16},
    {"bfloat16", nb::dlpack::dtype_code::Bfloat, 16, SAMPLING_RT_BF16},
    {"float64", nb::dlpack::dtype_code::Float, 64, SAMPLING_RT_F64},
    {"int32", nb::dlpack::dtype_code::Int, 32, SAMPLING_RT_I32},
    {"int64", nb::dlpack::dtype_code::Int, 64, SAMPLING_RT_I64},
    {"uint32", nb::dlpack::dtype_code::UInt, 32, kU32},
    {"uint64", nb::dlpack::dtype_code::UInt, 64, kU64},
}};

sampling_rt_dtype dtype_of(nb::dlpack::dtype given) {
  for (const NamedDtype& known : kDtypes) {
    if (given.code == static_cast<int>(known.code) && given.bits == known.bits && given.lanes == 1)
      return known.dtype;
  }
  return 0;
}

[[noreturn]] void reject_dtype(const char* name, nb::handle value, Dtypes allowed) {
  std::vector<std::string_view> names;
  for (const sampling_rt_dtype one : allowed)
    names.push_back(std::ranges::find(kDtypes, one, &NamedDtype::dtype)->name);
  const nb::object dtype = value.attr("dtype");
  reject_type(name, fmt::format("an array of {}", nb::str(nb::handle(dtype)).c_str()),
              fmt::format("one of {}", fmt::join(names, " or ")));
}

std::int32_t device_of(const char* name, const Memory& memory) {
  const int type = memory.device_type();
  if (type == nb::device::cpu::value || type == nb::device::cuda_host::value)
    return SAMPLING_RT_DEVICE_CPU;
  if (type != nb::device::cuda::value && type != nb::device::cuda_managed::value)
    reject(name, "on another kind of device", "on the host or an NVIDIA GPU");
  return memory.device_id();
}

/// Python's or NumPy's. An array with no dimensions is not one, since its value may be on a GPU.
bool is_number(nb::handle value, const char* abstract_type) {
  if (PyBool_Check(value.ptr())) return false;
  if (PyLong_Check(value.ptr())) return true;
  if (PyFloat_Check(value.ptr())) return std::string_view(abstract_type) == "Real";
  static const nb::handle dlpack = nb::str("__dlpack__").release();
  return !nb::hasattr(value, dlpack) &&
         nb::isinstance(value, nb::module_::import_("numbers").attr(abstract_type));
}

}  // namespace

void set_exporter(nb::handle function) { exporter() = function.inc_ref(); }

std::uint64_t bits_from(const char* name, nb::handle value) {
  if (!is_number(value, "Integral")) reject_type(name, type_of(value), "an integer");
  const nb::int_ whole(value);
  std::int64_t as_signed = 0;
  std::uint64_t as_unsigned = 0;
  if (nb::try_cast(whole, as_signed)) return static_cast<std::uint64_t>(as_signed);
  if (!nb::try_cast(whole, as_unsigned)) reject(name, "too large", "from -2^63 to 2^64 - 1");
  return as_unsigned;
}

nb::handle Arguments::find(const char* name) const {
  static std::unordered_map<const char*, PyObject*> keys;
  PyObject*& key = keys[name];
  if (key == nullptr) key = PyUnicode_InternFromString(name);
  PyObject* value = PyDict_GetItem(keywords_.ptr(), key);
  return value == Py_None ? nullptr : value;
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

Arguments::Array Arguments::array(const char* name, Dtypes dtypes, bool writable) {
  const nb::handle value = find(name);
  if (!value.is_valid()) reject_type(name, "None", "an array");
  nb::object exported = exporter()(value, name);
  const bool bfloat16_bits = nb::isinstance<nb::tuple>(exported);
  if (bfloat16_bits) exported = exported[0];
  Memory memory;
  nb::ndarray<> mutable_memory;
  const bool can_write = writable && nb::try_cast(exported, mutable_memory, false);
  if (can_write) {
    memory = Memory(mutable_memory);
  } else if (!nb::try_cast(exported, memory, false)) {
    reject_dtype(name, value, dtypes);
  }
  if (writable && !can_write) reject(name, "read-only", "writable");

  const sampling_rt_dtype dtype = bfloat16_bits ? SAMPLING_RT_BF16 : dtype_of(memory.dtype());
  if (std::ranges::count(dtypes, dtype) == 0) reject_dtype(name, value, dtypes);
  const std::int32_t device = device_of(name, memory);
  if (first_name_ == nullptr) {
    first_name_ = name;
    device_ = device;
  } else if (device != device_) {
    reject(name, device_name(device),
           fmt::format("{}, with {}", device_name(device_), first_name_));
  }
  held_.push_back(memory);
  return {std::move(memory), std::abs(dtype)};
}

Rows Arguments::rows(const char* name, Dtypes dtypes) {
  const auto [memory, dtype] = array(name, dtypes, false);
  if (memory.ndim() != 1 && memory.ndim() != 2)
    reject(name, shape_name(shape_of(memory)), "one row, or rows x columns");
  Rows rows{.data = memory.data(), .dtype = dtype, .leading = shape_of(memory)};
  rows.width = rows.leading.back();
  rows.leading.pop_back();
  rows.count = rows.leading.empty() ? 1 : rows.leading[0];
  rows.stride = rows.count > 1 && rows.width > 0 ? memory.stride(0) : rows.width;
  const bool adjacent =
      memory.size() == 0 || rows.width == 1 || memory.stride(memory.ndim() - 1) == 1;
  if (!adjacent || (rows.stride != 0 && rows.stride < rows.width)) {
    reject(name, "a view with steps, or a reversed or transposed one",
           "made of contiguous rows; pass a contiguous copy");
  }
  return rows;
}

Output Arguments::dense(const char* name, Dtypes dtypes, const Extents& shape, bool writable) {
  if (!has(name)) return {};
  const auto [memory, dtype] = array(name, dtypes, writable);
  if (!std::ranges::equal(std::span(memory.shape_ptr(), memory.ndim()), shape))
    reject(name, shape_name(shape_of(memory)), shape_name(shape));
  if (!is_dense(memory)) reject(name, "a view with gaps", "contiguous");
  return {const_cast<void*>(memory.data()), dtype};
}

std::uint32_t* Arguments::status(const Extents& shape) {
  return static_cast<std::uint32_t*>(dense("status", {SAMPLING_RT_I32, kU32}, shape).data);
}

sampling_rt_array Arguments::per_row(const char* name, Dtypes dtypes, std::int64_t rows) {
  if (!has(name)) return {};
  const auto [memory, dtype] = array(name, dtypes, false);
  const auto size = static_cast<std::int64_t>(memory.size());
  const bool is_column = memory.ndim() < 2 || (memory.ndim() == 2 && memory.shape(1) == 1);
  if (!is_column || (size != rows && size != 1)) {
    reject(name, shape_name(shape_of(memory)),
           fmt::format("{}, or have one element", shape_name({rows})));
  }
  if (!is_dense(memory)) reject(name, "a view with steps", "contiguous");
  return {memory.data(), dtype, size == 1 ? 1 : 0};
}

void Arguments::parameter(const char* name, std::int64_t rows, float& scalar,
                          sampling_rt_array& array) {
  const nb::handle value = find(name);
  if (!value.is_valid()) return;
  if (!is_number(value, "Real")) {
    array = per_row(name, kRealDtypes, rows);
    return;
  }
  double number = 0;
  if (!nb::try_cast(value, number)) reject(name, "too large", "finite");
  scalar = static_cast<float>(number);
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
