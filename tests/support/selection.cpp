#include "tests/support/selection.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "common/parallel.hpp"

namespace srt::test {

sampling_rt::Spec topk_spec_of(const Logits& scores, std::int64_t k, sampling_rt_sort sort) {
  return sampling_rt::Spec::topk(tools::public_dtype(scores.dtype), scores.vocab, k, sort);
}

Selected select(Route route, const Logits& scores, const sampling_rt::Spec& spec, TopKArgs args) {
  if (args.scores == nullptr) args.scores = scores.data.data();
  if (args.batch == 0) args.batch = scores.rows;
  if (args.columns == 0) args.columns = scores.vocab;
  const auto slots = static_cast<std::size_t>(args.batch * (args.k == 0 ? spec.k : args.k));
  Selected selected{Wide(slots, -2), std::vector<char>(slots * size_of(scores.dtype), 1),
                    std::vector(static_cast<std::size_t>(args.batch), ~0U)};
  const bool narrow = args.index_dtype == SAMPLING_RT_I32;
  Ids narrow_indices(slots, -2);
  args.indices = narrow ? static_cast<void*>(narrow_indices.data()) : selected.indices.data();
  args.values = selected.values.data();
  args.status = selected.status.data();
  args.blocks_per_row = route.blocks_per_row;
  route.kernel(spec).topk_host(args);
  if (narrow) std::ranges::copy(narrow_indices, selected.indices.begin());
  return selected;
}

Windows Windows::whole(const Logits& scores) {
  const auto rows = static_cast<std::size_t>(scores.rows);
  return {Wide(rows, 0), Wide(rows, scores.vocab)};
}

Windows Windows::random(const Logits& scores, std::size_t shorter_than, Random& random) {
  Windows windows = whole(scores);
  const auto below = [&](auto end) {
    return static_cast<std::int64_t>(random.below(static_cast<std::size_t>(end)));
  };
  for (std::int64_t& start : windows.starts) start = below(scores.vocab / 3 + 1);
  for (std::int64_t& end : windows.ends) end -= below(scores.vocab / 2 + 1);
  if (scores.rows > 1) {
    const std::size_t row = random.below(windows.ends.size());
    windows.ends[row] = std::min(windows.starts[row] + below(shorter_than), scores.vocab);
  }
  return windows;
}

TopKArgs Windows::args() const {
  TopKArgs args;
  args.starts = per_row(starts.data());
  args.ends = per_row(ends.data());
  return args;
}

Ranked::Ranked(const Logits& scores, Windows windows, bool last_ties)
    : scores_(scores), windows_(std::move(windows)), orders_(windows_.starts.size()) {
  const std::vector<float> values = scores.values();
  parallel_for(orders_.size(), [&](std::size_t row) {
    const float* window =
        values.data() + static_cast<std::int64_t>(row) * scores.vocab + windows_.starts[row];
    Ids& order = orders_[row];
    order.resize(static_cast<std::size_t>(windows_.ends[row] - windows_.starts[row]));
    std::iota(order.begin(), order.end(), 0);
    if (last_ties) std::ranges::reverse(order);
    std::ranges::stable_sort(order, [&](int a, int b) {
      return window[a] > window[b] || (std::isnan(window[b]) && !std::isnan(window[a]));
    });
  });
}

Selected Ranked::best(std::int64_t k, sampling_rt_sort sort) const {
  const std::vector<char> padding = Logits::of(std::vector{-kInf}, 1, scores_.dtype).data;
  const std::int64_t bytes = std::ssize(padding);
  Selected selected{{}, {}, std::vector(orders_.size(), 0U)};
  for (std::size_t row = 0; row < orders_.size(); ++row) {
    Ids kept(orders_[row].begin(), orders_[row].begin() + std::min(k, std::ssize(orders_[row])));
    if (sort == SAMPLING_RT_SORT_ASCENDING) std::ranges::sort(kept);
    kept.resize(static_cast<std::size_t>(k), -1);
    const char* window = scores_.row(static_cast<std::int64_t>(row)) + windows_.starts[row] * bytes;
    for (const int index : kept) {
      selected.indices.push_back(index);
      std::copy_n(index < 0 ? padding.data() : window + index * bytes, bytes,
                  std::back_inserter(selected.values));
    }
  }
  return selected;
}

Logits misleading_rows() {
  Random random(4);
  float level = 0;
  return scores_from(16, 1 << 20, Dtype::bf16, [&](auto, std::size_t i) {
    if (i % 16 == 0) level = random.bell();
    return level;
  });
}

std::string difference(const Selected& actual, const Selected& expected) {
  if (actual == expected) return "none";
  if (actual.status != expected.status) return "the statuses differ";
  const auto [got, wanted] = std::ranges::mismatch(actual.indices, expected.indices);
  if (got == actual.indices.end() || wanted == expected.indices.end())
    return "the values or the sizes differ";
  const auto at = static_cast<std::size_t>(got - actual.indices.begin());
  const std::size_t k = actual.indices.size() / actual.status.size();
  return fmt::format("row {}, slot {} is {}, and should be {}", at / k, at % k, *got, *wanted);
}

}  // namespace srt::test
