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

std::optional<std::int32_t> device_of(int type, std::int32_t id) {
  if (type == kDLCPU || type == kDLCUDAHost) return SAMPLING_RT_DEVICE_CPU;
  if (type != kDLCUDA && type != kDLCUDAManaged) return std::nullopt;
  return id;
}

/// `memory` receives what holds the view.
View export_view(const char* name, nb::handle value, Dtypes dtypes, bool writable,
                 nb::ndarray<nb::ro>& memory) {
  nb::object exported = exporters().any(value, name, writable);
  const bool bfloat16_bits = nb::isinstance<nb::tuple>(exported);
  if (bfloat16_bits) exported = exported[0];
  nb::ndarray<> mutable_memory;
  const bool can_write = writable && nb::try_cast(exported, mutable_memory, false);
  if (can_write) {
    memory = nb::ndarray<nb::ro>(mutable_memory);
  } else if (!nb::try_cast(exported, memory, false)) {
    reject_dtype(name, value, dtypes);
  }
  if (writable && !can_write) reject(name, "read-only", "writable");
  const std::optional<std::int32_t> device = device_of(memory.device_type(), memory.device_id());
  if (!device) reject(name, "on another kind of device", "on the host or an NVIDIA GPU");
  const nb::dlpack::dtype dtype = memory.dtype();
  return {const_cast<void*>(memory.data()),
          bfloat16_bits ? SAMPLING_RT_BF16 : dtype_of({dtype.code, dtype.bits, dtype.lanes}),
          *device,
          {memory.shape_ptr(), memory.ndim()},
          memory.stride_ptr()};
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

bool is_plain_tensor(nb::handle value) {
  return has_direct_type(value) && !exporters().is_negated(value).is(Py_True);
}

std::optional<View> borrow(nb::handle value) {
  DLTensor tensor{};
  if (exporters().direct->dltensor_from_py_object_no_sync(value.ptr(), &tensor) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const std::optional<std::int32_t> device =
      device_of(tensor.device.device_type, tensor.device.device_id);
  if (!device || (tensor.ndim > 0 && tensor.strides == nullptr)) return std::nullopt;
  // A tensor with no storage has its offset for an address, and real memory is seldom so low.
  if (reinterpret_cast<std::uintptr_t>(tensor.data) >> 32 == 0) return std::nullopt;
  return View{static_cast<char*>(tensor.data) + tensor.byte_offset,
              dtype_of(tensor.dtype),
              *device,
              {tensor.shape, static_cast<std::size_t>(tensor.ndim)},
              tensor.strides};
}

void mark_written(nb::handle written) {
  const SleepsIfEnded sleeps;
  if (written.is_valid()) exporters().mark_written(written);
}

std::int64_t product(std::span<const std::int64_t> shape) {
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

View Views::add(const char* name, nb::handle value, Dtypes dtypes, bool writable) {
  const SleepsIfEnded sleeps;
  // The exporter says what is wrong with an unusual tensor.
  if (const std::optional<View> borrowed = is_plain_tensor(value) ? borrow(value) : std::nullopt) {
    if (writable) written_.at(written_count_++) = value.ptr();
    return *borrowed;
  }
  const View view = export_view(name, value, dtypes, writable, capsules_.emplace_back());
  // To the C ABI, null means that the array was not given.
  if (view.data == nullptr && view.size() != 0) reject(name, "without memory", "a plain array");
  return view;
}

nb::object Views::written() const {
  if (written_count_ == 0) return {};
  nb::object tensors = nb::steal(PyTuple_New(static_cast<Py_ssize_t>(written_count_)));
  if (!tensors.is_valid()) throw nb::python_error();
  for (std::size_t i = 0; i < written_count_; ++i)
    PyTuple_SetItem(tensors.ptr(), static_cast<Py_ssize_t>(i), Py_NewRef(written_[i]));
  return tensors;
}

void reject_dtype(const char* name, nb::handle value, Dtypes allowed) {
  std::vector<std::string_view> names;
  for (const sampling_rt_dtype one : allowed)
    names.push_back(std::ranges::find(kDtypes, one, &NamedDtype::dtype)->name);
  const nb::object dtype = value.attr("dtype");
  reject_type(name, fmt::format("an array of {}", nb::str(nb::handle(dtype)).c_str()),
              fmt::format("one of {}", fmt::join(names, " or ")));
}

void reject_type(const char* name, std::string_view given, std::string_view allowed) {
  throw nb::type_error(fmt::format("{} is {}, but must be {}", name, given, allowed).c_str());
}

}  // namespace srt::python
