// Rows of logits and of token ids in host memory.
#pragma once

#include <sampling_rt/sampling_rt.hpp>
#include <span>

#include "spec/spec.hpp"
#include "tools/common/tensor.hpp"

namespace srt::tools {

struct Logits {
  Dtype dtype = Dtype::f32;
  std::int64_t rows = 0;
  std::int64_t vocab = 0;
  std::vector<char> data;
  std::vector<std::uint64_t> row_shape;  ///< In a file: the dimensions before the last.
  bool rounded_from_f64 = false;

  /// Rounds each value to the nearest of `dtype`.
  static Logits of(std::span<const float> values, std::int64_t vocab, Dtype dtype);

  /// Every dimension before the last counts rows. `noun` is what they are called, in the file and
  /// in errors.
  static Logits read(const std::string& path, const std::optional<std::string>& tensor = {},
                     std::string_view noun = "logits");

  [[nodiscard]] std::size_t row_bytes() const {
    return static_cast<std::size_t>(vocab) * size_of(dtype);
  }
  [[nodiscard]] const char* row(std::int64_t index) const {
    return data.data() + static_cast<std::size_t>(index) * row_bytes();
  }
  [[nodiscard]] std::vector<float> values() const;
  [[nodiscard]] std::vector<float> row_values(std::size_t index) const;
  [[nodiscard]] sampling_rt::Spec spec(std::int64_t k = 0) const;
};

struct Tokens {
  std::int64_t draws = 1;
  std::vector<std::int64_t> ids;

  /// One id for each row of `logits`, or a last dimension of draws.
  static Tokens read(const std::string& path, const Logits& logits);
};

/// The ids that came before each row of logits, with -1 as padding.
struct Histories {
  std::int32_t width = 0;
  bool shared = false;  ///< One row serves every row of logits.
  std::vector<std::int64_t> ids;

  /// Refuses an id that is neither padding nor in the vocabulary of `logits`.
  static Histories read(const std::string& path, const Logits& logits);

  [[nodiscard]] sampling_rt_lists lists() const {
    return sampling_rt::lists(ids.data(), width, shared ? 0 : SAMPLING_RT_DENSE);
  }
};

/// Refuses any other dtype. An unsigned number too large for int64 becomes the largest.
std::vector<std::int64_t> read_integers(TensorFile& file, std::string_view noun);

sampling_rt_dtype public_dtype(Dtype dtype);

}  // namespace srt::tools
