// Top-K selection through the public API, and its oracle.
#pragma once

#include "tests/support/rows.hpp"

namespace srt::test {

using sampling_rt::TopKArgs;
using Wide = std::vector<std::int64_t>;

struct Selected {
  Wide indices;
  std::vector<char> values;  ///< In the scores' dtype.
  std::vector<std::uint32_t> status;

  bool operator==(const Selected&) const = default;
};

sampling_rt::Spec topk_spec_of(const Logits& scores, std::int64_t k,
                               sampling_rt_sort sort = SAMPLING_RT_SORT_ASCENDING);

/// The outputs are filled in, and so are the scores, the batch and the columns unless given.
Selected select(Route route, const Logits& scores, const sampling_rt::Spec& spec,
                TopKArgs args = {});

struct Windows {
  Wide starts;
  Wide ends;

  static Windows whole(const Logits& scores);

  /// Inside the rows. One is shorter than `shorter_than`, unless there is only one row.
  static Windows random(const Logits& scores, std::size_t shorter_than, Random& random);

  [[nodiscard]] TopKArgs args() const;
};

/// Each window in rank order, by a stable sort of its floats. It shares no code with the library.
class Ranked {
 public:
  Ranked(const Logits& scores, Windows windows, bool last_ties = false);
  explicit Ranked(const Logits& scores) : Ranked(scores, Windows::whole(scores)) {}

  [[nodiscard]] Selected best(std::int64_t k,
                              sampling_rt_sort sort = SAMPLING_RT_SORT_ASCENDING) const;

 private:
  const Logits& scores_;
  Windows windows_;
  std::vector<Ids> orders_;
};

/// Says where two results first differ, or "none" if they are equal. Catch would print them whole.
std::string difference(const Selected& actual, const Selected& expected);

/// Long rows in runs of equal scores, which tell a sample little. At k = 8192 the kernel's guess is
/// too high for some and too low for others.
Logits misleading_rows();

/// Rows with score_of(row, column).
template <class ScoreOf>
Logits scores_from(std::size_t rows, std::size_t columns, Dtype dtype, ScoreOf score_of) {
  std::vector<float> values(rows * columns);
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<float>(score_of(i / columns, i % columns));
  return Logits::of(values, static_cast<std::int64_t>(columns), dtype);
}

}  // namespace srt::test

#define CHECK_SELECTS(actual, expected) \
  CHECK(::srt::test::difference((actual), (expected)) == "none")
