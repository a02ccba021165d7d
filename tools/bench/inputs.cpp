#include "tools/bench/inputs.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "common/parallel.hpp"

namespace srt::bench {
namespace {

constexpr std::size_t kDistinctRows = 256;

template <class Fill>
void for_each_row(std::vector<float>& values, std::int64_t vocab, Fill fill) {
  const auto width = static_cast<std::size_t>(vocab);
  parallel_for(values.size() / width, [&](std::size_t index) {
    std::mt19937_64 random(index);
    fill(std::span(values).subspan(index * width, width), index, random);
  });
}

void fill_normal(std::span<float> row, float deviation, std::mt19937_64& random) {
  std::normal_distribution<float> normal(0, deviation);
  std::ranges::generate(row, [&] { return normal(random); });
}

/// A slow random walk under the noise, with the first and the latest tokens raised.
void make_clustered(std::span<float> row, std::mt19937_64& random) {
  std::normal_distribution<float> normal;
  const float memory = std::exp(-1.0F / 256);
  const float step = std::sqrt(1 - memory * memory);
  float level = normal(random);
  for (std::size_t i = 0; i < row.size(); ++i) {
    level = memory * level + step * normal(random);
    row[i] = level + 0.3F * row[i] + (i < 64 || i + 1024 >= row.size() ? 2.0F : 0.0F);
  }
}

void fill_scores(std::span<float> row, Scores kind, std::size_t index, std::mt19937_64& random) {
  const auto each = [&](auto value_of) {
    for (std::size_t i = 0; i < row.size(); ++i) row[i] = value_of(row[i], i);
  };
  fill_normal(row, 1, random);
  switch (kind) {
    case Scores::normal:
      return;
    case Scores::rounded:
      return each([](float x, std::size_t) { return float_of(bits_of(x) & 0xffff0000U); });
    case Scores::equal:
      return each([](float, std::size_t) { return 1.5F; });
    case Scores::plateaus:
      return each([&](float, std::size_t i) {
        return static_cast<float>((i * 8 / row.size() * 3 + index) % 8);
      });
    case Scores::sorted:
      std::ranges::sort(row);
      if (index % 2 == 0) std::ranges::reverse(row);
      return;
    case Scores::clustered:
      return make_clustered(row, random);
    case Scores::periodic:
      return each([&](float x, std::size_t i) { return i % (2U << index % 12) == 0 ? x + 8 : x; });
    case Scores::masked:
      return each([](float x, std::size_t) { return x > 2.3F ? x : -infinity(); });
  }
}

}  // namespace

tools::Logits words_of(const std::vector<u32>& words, std::int64_t width) {
  const auto* bytes = reinterpret_cast<const char*>(words.data());
  return {Dtype::f32,
          std::ssize(words) / width,
          width,
          {bytes, bytes + words.size() * sizeof(u32)},
          {}};
}

Drafts::Drafts(const Work& work, const tools::Logits& target) {
  std::vector<float> values(static_cast<std::size_t>(target.rows * target.vocab));
  std::vector<u32> drawn(static_cast<std::size_t>(target.rows));
  for_each_row(values, target.vocab, [&](std::span<float> row, std::size_t index, auto& random) {
    const std::vector<float> logits = target.row_values(index);
    const float top = std::ranges::max(logits);
    random.seed(~index);
    fill_normal(row, kNoise, random);
    double sum = 0;
    for (std::size_t i = 0; i < row.size(); ++i) sum += row[i] = std::exp(row[i] + logits[i] - top);
    for (float& weight : row) weight = static_cast<float>(weight / sum);
  });
  for_each_row(values, target.vocab, [&](std::span<float> own, std::size_t index, auto& random) {
    const std::int64_t node = work.tree ? static_cast<std::int64_t>(index) % work.rows_each() : 0;
    const float* row = own.data() - (node == 0 ? 0 : node - parent_in_tree(node)) * target.vocab;
    drawn[index] = std::discrete_distribution<u32>(row, row + target.vocab)(random);
  });
  probs = tools::Logits::of(values, target.vocab, Dtype::f32);
  tokens = words_of(drawn, 1);
}

std::vector<float> model_like_rows(std::int64_t vocab) {
  std::vector<float> values(kDistinctRows * static_cast<std::size_t>(vocab));
  for_each_row(values, vocab, [](std::span<float> row, std::size_t, std::mt19937_64& random) {
    constexpr std::size_t kHead = 1024;
    fill_normal(row, 2.5F, random);
    const float steepness = std::uniform_real_distribution<float>(1.2F, 3)(random);
    std::normal_distribution<float> noise(0, 0.3F);
    std::vector<std::size_t> places(row.size());
    std::iota(places.begin(), places.end(), 0);
    std::ranges::shuffle(places, random);
    for (std::size_t rank = 1; rank <= std::min(kHead, row.size()); ++rank) {
      row[places[rank - 1]] =
          10 + steepness * std::log(kHead / static_cast<float>(rank)) + noise(random);
    }
  });
  return values;
}

std::vector<float> rows_of(Rows kind, const std::vector<float>& model, std::int64_t vocab,
                           std::int64_t batch) {
  std::vector<float> values = model;
  for_each_row(values, vocab,
               [&](std::span<float> row, std::size_t index, std::mt19937_64& random) {
                 const bool leads = static_cast<std::int64_t>(index) % batch == 0;
                 if (kind == Rows::flat || (kind == Rows::one_flat && leads))
                   fill_normal(row, 1, random);
                 if (kind == Rows::equal) std::ranges::fill(row, 1.5F);
                 if (kind == Rows::sorted) std::ranges::sort(row);
                 if (kind == Rows::sorted && index % 2 == 0) std::ranges::reverse(row);
               });
  return values;
}

std::vector<float> widened(const tools::Logits& recorded, std::int64_t vocab) {
  std::vector<float> values(static_cast<std::size_t>(recorded.rows * vocab));
  for_each_row(values, vocab, [&](std::span<float> row, std::size_t index, auto& /*random*/) {
    const std::vector<float> own = recorded.row_values(index);
    for (std::size_t i = 0; i < row.size(); ++i)
      row[i] = i < own.size() ? own[i] : own[i % own.size()] - 6;
  });
  return values;
}

std::vector<float> score_rows(Scores kind, std::int64_t columns) {
  std::vector<float> values(kDistinctRows / 2 * static_cast<std::size_t>(columns));
  for_each_row(values, columns, [&](std::span<float> row, std::size_t index, auto& random) {
    fill_scores(row, kind, index, random);
  });
  return values;
}

std::int64_t calls_for(std::size_t bytes_per_call) {
  constexpr std::size_t kTotalBytes = 160'000'000;
  return std::clamp<std::int64_t>(static_cast<std::int64_t>(divide_up(kTotalBytes, bytes_per_call)),
                                  4, 256);
}

DeviceRows::DeviceRows(tools::Logits host, std::int64_t rows)
    : host_(std::move(host)),
      rows_(rows),
      memory_(static_cast<std::size_t>(rows) * host_.row_bytes()) {
  const std::size_t total = static_cast<std::size_t>(rows) * host_.row_bytes();
  const std::size_t once = std::min(host_.data.size(), total);
  memory_.upload(host_.data.data(), once);
  for (std::size_t at = once; at < total; at += once) {
    SRT_CUDA(cuMemcpyDtoD, memory_.address() + at, memory_.address(), std::min(once, total - at));
  }
  SRT_CUDA(cuStreamSynchronize, nullptr);
}

std::int64_t DeviceRows::enough_rows(const std::vector<std::int64_t>& batches,
                                     std::int64_t rows_each, std::size_t bytes_each) {
  std::int64_t rows = 0;
  for (const std::int64_t batch : batches) {
    const std::int64_t in_call = batch * rows_each;
    rows = std::max(rows, in_call * calls_for(static_cast<std::size_t>(in_call) * bytes_each));
  }
  return rows;
}

DeviceRows DeviceRows::for_batches(tools::Logits host, const std::vector<std::int64_t>& batches) {
  const std::int64_t rows = enough_rows(batches, 1, host.row_bytes());
  return {std::move(host), rows};
}

}  // namespace srt::bench
