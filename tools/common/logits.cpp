#include "tools/common/logits.hpp"

#include <fmt/ranges.h>

#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "common/error.hpp"
#include "core/order.hpp"
#include "core/preparation.hpp"
#include "cpu/row.hpp"

namespace srt::tools {
namespace {

template <class To, class From, class Convert>
std::vector<char> converted(std::span<const From> values, Convert convert) {
  std::vector<char> data(values.size() * sizeof(To));
  for (std::size_t i = 0; i < values.size(); ++i) {
    const To element = convert(values[i]);
    std::memcpy(&data[i * sizeof element], &element, sizeof element);
  }
  return data;
}

std::uint64_t product(std::span<const std::uint64_t> extents) {
  return std::accumulate(extents.begin(), extents.end(), std::uint64_t{1}, std::multiplies{});
}

}  // namespace

Logits Logits::of(std::span<const float> values, std::int64_t vocab, Dtype dtype) {
  const std::int64_t rows = std::ssize(values) / vocab;
  return {dtype,
          rows,
          vocab,
          dtype == Dtype::f32
              ? converted<float>(values, std::identity{})
              : converted<u16>(values, dtype == Dtype::f16 ? cpu::f32_to_f16 : cpu::f32_to_bf16),
          {static_cast<std::uint64_t>(rows)}};
}

Logits Logits::read(const std::string& path, const std::optional<std::string>& tensor,
                    std::string_view noun) {
  TensorFile file(path, tensor, noun);
  const ElementType type = file.layout().type;
  if (type.is_integer()) {
    file.refuse(fmt::format("its dtype is {}, and {} must be float16, bfloat16, float32 or float64",
                            type.name(), noun));
  }
  Logits logits;
  logits.row_shape = file.layout().shape;
  const std::uint64_t vocab = logits.row_shape.back();
  logits.row_shape.pop_back();
  if (vocab < 1 || vocab > kMaxVocab) {
    file.refuse(fmt::format("its last dimension, the vocab, is {}, and must be from 1 to {}", vocab,
                            kMaxVocab));
  }
  logits.vocab = static_cast<std::int64_t>(vocab);
  logits.rows = static_cast<std::int64_t>(product(logits.row_shape));
  if (type.bytes == 2)
    logits.dtype = type.kind == ElementType::Kind::real ? Dtype::f16 : Dtype::bf16;
  logits.rounded_from_f64 = type.bytes == 8;
  logits.data = file.read_elements([&](std::vector<char> data) {
    if (!logits.rounded_from_f64) return data;
    const std::span wide(reinterpret_cast<const double*>(data.data()), data.size() / 8);
    return converted<float>(wide, [&](double value) {
      if (value > kLargestFloat && std::isfinite(value))
        file.refuse(fmt::format("the {} have {}, which is too large for float32", noun, value));
      return static_cast<float>(value);
    });
  });
  return logits;
}

std::vector<float> Logits::values() const {
  return cpu::read_row(dtype, data.data(), 0, data.size() / size_of(dtype));
}

std::vector<float> Logits::row_values(std::size_t index) const {
  return cpu::read_row(dtype, row(static_cast<std::int64_t>(index)), 0, static_cast<u64>(vocab));
}

sampling_rt::Spec Logits::spec(std::int64_t k) const { return {public_dtype(dtype), vocab, k}; }

Tokens Tokens::read(const std::string& path, const Logits& logits) {
  TensorFile file(path, {}, "tokens");
  std::vector<std::int64_t> ids = read_integers(file, "tokens");
  const std::vector<std::uint64_t>& shape = file.layout().shape;
  const auto rows = static_cast<std::uint64_t>(logits.rows);
  const bool one_each = shape == logits.row_shape || shape == std::vector{rows};
  const std::vector<std::uint64_t> leading(shape.begin(), shape.end() - 1);
  if (!one_each &&
      ((leading != logits.row_shape && leading != std::vector{rows}) || shape.back() == 0)) {
    file.refuse(fmt::format("its shape is ({}), and must be ({}) or ({}, draws)",
                            fmt::join(shape, ", "), rows, rows));
  }
  return {one_each ? 1 : static_cast<std::int64_t>(shape.back()), std::move(ids)};
}

Histories Histories::read(const std::string& path, const Logits& logits) {
  TensorFile file(path, {}, "history");
  std::vector<std::int64_t> ids = read_integers(file, "a history's ids");
  const std::vector<std::uint64_t>& shape = file.layout().shape;
  const auto rows = static_cast<std::uint64_t>(logits.rows);
  const std::vector<std::uint64_t> leading(shape.begin(), shape.end() - 1);
  const bool shared = product(leading) == 1;
  if ((!shared && leading != logits.row_shape && leading != std::vector{rows}) ||
      shape.back() > kMostOutputTokens) {
    file.refuse(fmt::format("its shape is ({}), and must be (n) or ({}, n), with n at most {}",
                            fmt::join(shape, ", "), rows, kMostOutputTokens));
  }
  for (const std::int64_t id : ids) {
    if (id < -1 || id >= logits.vocab) {
      file.refuse(fmt::format("it has the id {}, and ids must be from 0 to {}, or -1 as padding",
                              id, logits.vocab - 1));
    }
  }
  return {static_cast<std::int32_t>(shape.back()), shared, std::move(ids)};
}

std::vector<std::int64_t> read_integers(TensorFile& file, std::string_view noun) {
  const ElementType type = file.layout().type;
  if (!type.is_integer())
    file.refuse(fmt::format("its dtype is {}, and {} must be integers", type.name(), noun));
  const std::size_t unused_bits = 64 - 8 * type.bytes;
  return file.read_elements([&](const std::vector<char>& data) {
    std::vector<std::int64_t> values;
    for (std::size_t at = 0; at < data.size(); at += type.bytes) {
      std::int64_t value = 0;
      std::memcpy(&value, &data[at], type.bytes);
      if (type.kind == ElementType::Kind::signed_integer) {
        value = value << unused_bits >> unused_bits;
      } else if (value < 0) {
        value = std::numeric_limits<std::int64_t>::max();
      }
      values.push_back(value);
    }
    return values;
  });
}

sampling_rt_dtype public_dtype(Dtype dtype) {
  return dtype == Dtype::f32   ? SAMPLING_RT_F32
         : dtype == Dtype::f16 ? SAMPLING_RT_F16
                               : SAMPLING_RT_BF16;
}

}  // namespace srt::tools
