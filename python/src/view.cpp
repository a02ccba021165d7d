#include "view.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <vector>

#include "common/error.hpp"

namespace srt::python {
namespace {

/// The start of DLPackExchangeAPI, major version 1, which nanobind does not declare.
struct ExchangeApi {
  std::uint32_t major;
  std::uint32_t minor;
  const void* older;
  std::array<void (*)(), 3> owning_functions;
  int (*borrow)(void* object, nb::dlpack::dltensor* tensor);
};

struct Exporters {
  nb::handle any;
  nb::handle direct_type;
  nb::handle is_negated;
  const ExchangeApi* direct = nullptr;
};

Exporters& exporters() {
  static Exporters state;
  return state;
}

struct NamedDtype {
  std::string_view name;
  nb::dlpack::dtype_code code;
  int bits;
  sampling_rt_dtype dtype;
};

constexpr std::array<NamedDtype, 9> kDtypes{{
    {"float32", nb::dlpack::dtype_code::Float, 32, SAMPLING_RT_F32},
    {"float16", nb::dlpack::dtype_code::Float, 16, SAMPLING_RT_F16},
    {"bfloat16", nb::dlpack::dtype_code::Bfloat, 16, SAMPLING_RT_BF16},
    {"float64", nb::dlpack::dtype_code::Float, 64, SAMPLING_RT_F64},
    {"int32", nb::dlpack::dtype_code::Int, 32, SAMPLING_RT_I32},
    {"int64", nb::dlpack::dtype_code::Int, 64, SAMPLING_RT_I64},
    {"uint32", nb::dlpack::dtype_code::UInt, 32, kU32},
    {"uint64", nb::dlpack::dtype_code::UInt, 64, kU64},
    {"bool", nb::dlpack::dtype_code::Bool, 8, kBool},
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

std::int32_t device_of(const char* name, nb::dlpack::device device) {
  const int type = device.device_type;
  if (type == nb::device::cpu::value || type == nb::device::cuda_host::value)
    return SAMPLING_RT_DEVICE_CPU;
  if (type != nb::device::cuda::value && type != nb::device::cuda_managed::value)
    reject(name, "on another kind of device", "on the host or an NVIDIA GPU");
  return device.device_id;
}

/// Nothing for a tensor that is unusual in any way. The exporter then says what is wrong with it.
std::optional<View> borrow(const char* name, nb::handle value) {
  const Exporters& known = exporters();
  if (!has_direct_type(value)) return std::nullopt;
  nb::dlpack::dltensor tensor;
  if (known.is_negated(value).is(Py_True) || known.direct->borrow(value.ptr(), &tensor) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  if (tensor.ndim > 0 && tensor.strides == nullptr) return std::nullopt;
  return View{static_cast<char*>(tensor.data) + tensor.byte_offset,
              dtype_of(tensor.dtype),
              device_of(name, tensor.device),
              {tensor.shape, static_cast<std::size_t>(tensor.ndim)},
              tensor.strides,
              {}};
}

View export_view(const char* name, nb::handle value, Dtypes dtypes, bool writable) {
  nb::object exported = exporters().any(value, name);
  const bool bfloat16_bits = nb::isinstance<nb::tuple>(exported);
  if (bfloat16_bits) exported = exported[0];
  nb::ndarray<nb::ro> memory;
  nb::ndarray<> mutable_memory;
  const bool can_write = writable && nb::try_cast(exported, mutable_memory, false);
  if (can_write) {
    memory = nb::ndarray<nb::ro>(mutable_memory);
  } else if (!nb::try_cast(exported, memory, false)) {
    reject_dtype(name, value, dtypes);
  }
  if (writable && !can_write) reject(name, "read-only", "writable");
  return {const_cast<void*>(memory.data()),
          bfloat16_bits ? SAMPLING_RT_BF16 : dtype_of(memory.dtype()),
          device_of(name, {memory.device_type(), memory.device_id()}),
          {memory.shape_ptr(), memory.ndim()},
          memory.stride_ptr(),
          memory};
}

}  // namespace

void set_exporter(nb::handle exporter) { exporters().any = exporter.inc_ref(); }

void set_direct_type(nb::handle type) {
  constexpr const char* kName = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return;
  const auto* api = static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  if (api->major != 1 || api->borrow == nullptr) return;
  exporters().direct = api;
  exporters().is_negated = nb::getattr(type, "is_neg").release();
  exporters().direct_type = type.inc_ref();
}

bool has_direct_type(nb::handle value) { return value.type().is(exporters().direct_type); }

std::int64_t View::size() const {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies{});
}

bool View::is_dense() const {
  std::int64_t expected = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] > 1 && strides[axis] != expected) return size() == 0;
    expected *= shape[axis];
  }
  return true;
}

View view_of(const char* name, nb::handle value, Dtypes dtypes, bool writable) {
  std::optional<View> borrowed = borrow(name, value);
  View view = borrowed ? *std::move(borrowed) : export_view(name, value, dtypes, writable);
  if (std::ranges::count(dtypes, view.dtype) == 0) reject_dtype(name, value, dtypes);
  view.dtype = std::abs(view.dtype);
  return view;
}

void reject_type(const char* name, std::string_view given, std::string_view allowed) {
  throw nb::type_error(fmt::format("{} is {}, but must be {}", name, given, allowed).c_str());
}

}  // namespace srt::python
