// Seeded masks, biases and histories, and the outputs of `sample` and `filter` in full.
#pragma once

#include "tests/support/rows.hpp"

namespace srt::test {

struct VariedRequests {
  /// Each list is up to `longest`. Rows take turns at every kind of mask and history, and a
  /// few have a bad id, mask index or penalty.
  VariedRequests(std::size_t rows, std::size_t vocab, std::size_t longest, Random& random,
                 std::size_t masks_each = 1);

  /// Sets the fields that the spec has features for.
  void fill(const sampling_rt::Spec& spec, SampleArgs& args) const;

  /// The row after its mask, bias and penalties, step by step in f32. It shares no code with the
  /// library.
  [[nodiscard]] std::vector<float> prepared(const sampling_rt::Spec& spec,
                                            std::vector<float> logits, std::size_t row) const;

  /// Whether the row has an invalid mask index or penalty that the spec reads.
  [[nodiscard]] bool is_invalid(const sampling_rt::Spec& spec, std::size_t row) const;

  std::size_t words;
  std::size_t history;
  std::size_t biased;
  std::vector<std::int32_t> masks;
  std::vector<std::int32_t> mask_indices;
  std::vector<std::int32_t> bias_ids;
  std::vector<float> bias_values;
  std::vector<std::int32_t> prompts;
  std::vector<std::int64_t> outputs;
  std::vector<float> repetitions;
  std::vector<float> frequencies;
  std::vector<double> presences;
};

/// Floats are kept as their bits, so that equal means identical.
using Bits = std::vector<std::uint32_t>;

struct Served {
  Drawn drawn;
  Bits logprobs;
  Ids ranks;
  Ids top_ids;
  Bits top_logprobs;

  bool operator==(const Served&) const = default;
};

/// As `sample`, with the logprobs if the spec has them.
Served serve(Route route, const Logits& logits, const sampling_rt::Spec& spec, SampleArgs args);

struct Filtered {
  Logits rows;
  std::vector<std::uint32_t> status;

  bool operator==(const Filtered& other) const {
    return rows.data == other.rows.data && status == other.status;
  }
};

/// `spec` and `args` may be those of `sample`.
Filtered filter(Route route, const Logits& logits, sampling_rt::Spec spec, SampleArgs args,
                Dtype out = Dtype::f32);

/// Weights of every kind that `varied_rows` has: mostly its exponentials, with zeros and negatives.
Logits varied_probabilities(std::size_t rows, std::size_t vocab, Dtype dtype, Random& random);

}  // namespace srt::test
