#include "view.hpp"

#include <dlpack.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <vector>

#include "common/error.hpp"
#include "exit.hpp"

namespace srt::python {
namespace {

struct Exporters {
  nb::handle any;
  nb::handle direct_type;
  nb::handle is_negated;
  nb::handle mark_written;
  const DLPackExchangeAPI* direct = nullptr;
};

Exporters& exporters() {
  static Exporters state;
  return state;
}

struct NamedDtype {
  std::string_view name;
  DLDataTypeCode code;
  int bits;
  sampling_rt_dtype dtype;
};

constexpr std::array<NamedDtype, 9> kDtypes{{
    {"float32", kDLFloat, 32, SAMPLING_RT_F32},
    {"float16", kDLFloat, 16, SAMPLING_RT_F16},
    {"bfloat16", kDLBfloat, 16, SAMPLING_RT_BF16},
    {"float64", kDLFloat, 64, SAMPLING_RT_F64},
    {"int32", kDLInt, 32, SAMPLING_RT_I32},
    {"int64", kDLInt, 64, SAMPLING_RT_I64},
    {"uint32", kDLUInt, 32, kU32},
    {"uint64", kDLUInt, 64, kU64},
    {"bool", kDLBool, 8, kBool},
}};

sampling_rt_dtype dtype_of(DLDataType given) {
  for (const NamedDtype& known : kDtypes) {
    if (given.code == known.code && given.bits == known.bits && given.lanes == 1)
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

std::int32_t device_of(const char* name, int type, std::int32_t id) {
  if (type == kDLCPU || type == kDLCUDAHost) return SAMPLING_RT_DEVICE_CPU;
  if (type != kDLCUDA && type != kDLCUDAManaged)
    reject(name, "on another kind of device", "on the host or an NVIDIA GPU");
  return id;
}

/// Nothing for a tensor that is unusual in any way. The exporter then says what is wrong with it.
std::optional<View> borrow(const char* name, nb::handle value, bool writable) {
  const Exporters& known = exporters();
  if (!has_direct_type(value)) return std::nullopt;
  DLTensor tensor{};
  if (known.is_negated(value).is(Py_True) ||
      known.direct->dltensor_from_py_object_no_sync(value.ptr(), &tensor) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  if (tensor.ndim > 0 && tensor.strides == nullptr) return std::nullopt;
  // A tensor with no storage has its offset for an address, and real memory is seldom so low.
  if (reinterpret_cast<std::uintptr_t>(tensor.data) >> 32 == 0) return std::nullopt;
  if (writable) known.mark_written(nb::make_tuple(value));
  return View{static_cast<char*>(tensor.data) + tensor.byte_offset,
              dtype_of(tensor.dtype),
              device_of(name, tensor.device.device_type, tensor.device.device_id),
              {tensor.shape, static_cast<std::size_t>(tensor.ndim)},
              tensor.strides,
              {}};
}

View export_view(const char* name, nb::handle value, Dtypes dtypes, bool writable) {
  nb::object exported = exporters().any(value, name, writable);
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
  const nb::dlpack::dtype dtype = memory.dtype();
  return {const_cast<void*>(memory.data()),
          bfloat16_bits ? SAMPLING_RT_BF16 : dtype_of({dtype.code, dtype.bits, dtype.lanes}),
          device_of(name, memory.device_type(), memory.device_id()),
          {memory.shape_ptr(), memory.ndim()},
          memory.stride_ptr(),
          memory};
}

}  // namespace

void set_exporter(nb::handle exporter) { exporters().any = exporter.inc_ref(); }

void set_direct_type(nb::handle type, nb::handle mark_written) {
  constexpr const char* kName = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return;
  const auto* api =
      static_cast<const DLPackExchangeAPI*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  if (api->header.version.major != DLPACK_MAJOR_VERSION ||
      api->dltensor_from_py_object_no_sync == nullptr)
    return;
  exporters().direct = api;
  exporters().is_negated = nb::getattr(type, "is_neg").release();
  exporters().mark_written = mark_written.inc_ref();
  exporters().direct_type = type.inc_ref();
}

bool has_direct_type(nb::handle value) { return value.type().is(exporters().direct_type); }

std::int64_t View::size() const {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies{});
}

std::optional<std::int64_t> View::even_step(std::size_t axes, std::int64_t otherwise) const {
  std::int64_t step = otherwise;
  std::int64_t count = 1;
  for (std::size_t axis = size() == 0 ? 0 : axes; axis-- > 0;) {
    if (shape[axis] == 1) continue;
    if (count == 1) step = strides[axis];
    if (strides[axis] != step * count) return std::nullopt;
    count *= shape[axis];
  }
  return step;
}

View view_of(const char* name, nb::handle value, Dtypes dtypes, bool writable) {
  const SleepsIfEnded sleeps;
  std::optional<View> borrowed = borrow(name, value, writable);
  View view = borrowed ? *std::move(borrowed) : export_view(name, value, dtypes, writable);
  if (std::ranges::count(dtypes, view.dtype) == 0) reject_dtype(name, value, dtypes);
  // To the C ABI, null means that the array was not given.
  if (view.data == nullptr && view.size() != 0) reject(name, "without memory", "a plain array");
  view.dtype = std::abs(view.dtype);
  return view;
}

void reject_type(const char* name, std::string_view given, std::string_view allowed) {
  throw nb::type_error(fmt::format("{} is {}, but must be {}", name, given, allowed).c_str());
}

}  // namespace srt::python
