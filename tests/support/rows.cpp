#include "tests/support/rows.hpp"

#include <algorithm>
#include <cmath>

namespace srt::test {
namespace {

void fill_peaked(std::span<float> row, std::size_t head_span, Random& random) {
  std::ranges::generate(row, [&] { return 2.5F * random.bell(); });
  const float height = 8 + 16 * random.uniform();
  for (std::size_t i = 0; i < std::min<std::size_t>(row.size() / 4, 1024); ++i) {
    const float u = random.uniform();
    const float squared = u * u;
    row[random.below(head_span)] = 6 + height * squared * squared * squared;
  }
}

void fill(std::span<float> row, std::size_t kind, Random& random) {
  const auto each = [&](auto value_of) {
    for (float& value : row) value = value_of(value);
  };
  const auto some = [&](std::size_t one_in, float special) {
    each([&](float value) { return random.below(one_in) == 0 ? special : value; });
  };
  fill_peaked(row, kind == 13 ? row.size() / 16 + 1 : row.size(), random);
  switch (kind) {
    case 1:
      return each([&](float) { return random.bell(); });
    case 2:
      return each([&](float) { return random.one_of({0.0F, -0.0F}); });
    case 3:
      std::ranges::sort(row);
      return;
    case 4:
      std::ranges::sort(row, std::greater{});
      return;
    case 5:
      return each([&](float) { return static_cast<float>(random.below(8)); });
    case 6:
      return each(
          [&](float value) { return random.below(row.size() / 20 + 2) == 0 ? value : -kInf; });
    case 7:
      return some(random.one_of<std::size_t>({2, 1000}), random.one_of({kNan, -kNan}));
    case 8:
      return some(random.one_of<std::size_t>({3, row.size() / 3 + 1}), kInf);
    case 9:
      return each([](float value) { return value - 100; });
    case 10:
      return each([&](float) { return (2 * random.uniform() - 1) * 3.4e38F; });
    case 11:
      return each([](float value) { return value * 1e-41F; });
    case 12:
      return each([&](float value) {
        return std::ldexp(value, static_cast<int>(random.below(240)) - 130);
      });
    case 14:
      return each([&](float) { return 1 + random.uniform() * 1e-6F; });
    default:
      return;
  }
}

}  // namespace

float Random::bell() {
  const std::uint64_t four = bits();
  const std::uint64_t sum =
      (four & 0xffff) + (four >> 16 & 0xffff) + (four >> 32 & 0xffff) + (four >> 48);
  return (static_cast<float>(sum) - 131070) / 37837;
}

Logits varied_rows(std::size_t rows, std::size_t vocab, Dtype dtype, Random& random,
                   std::size_t first_kind) {
  std::vector<float> values(rows * vocab);
  for (std::size_t row = 0; row < rows; ++row) {
    fill(std::span(values).subspan(row * vocab, vocab), (first_kind + row) % kRowKinds, random);
  }
  return Logits::of(values, static_cast<std::int64_t>(vocab), dtype);
}

Logits peaked_rows(std::size_t rows, std::size_t vocab, Dtype dtype, Random& random) {
  std::vector<float> values(rows * vocab);
  for (std::size_t row = 0; row < rows; ++row)
    fill_peaked(std::span(values).subspan(row * vocab, vocab), vocab, random);
  return Logits::of(values, static_cast<std::int64_t>(vocab), dtype);
}

Logits rows_with_runs(std::size_t rows, std::size_t vocab, Dtype dtype, Random& random) {
  std::vector<float> values(rows * vocab);
  for (std::size_t i = 0; i < rows; ++i) {
    const std::span row = std::span(values).subspan(i * vocab, vocab);
    if (i % 2 == 0) std::ranges::generate(row, [&] { return random.bell(); });
    const auto width = random.one_of<std::size_t>({2, 4, 6, 8, 8, 32});
    for (auto runs = random.one_of({4, 12, 300, 1200, 1200}); runs > 0; --runs) {
      const float height = 8 + 8 * random.uniform();
      std::ranges::generate(row.subspan(random.below((vocab - width) / 8) * 8, width),
                            [&] { return height + 0.01F * random.bell(); });
    }
  }
  return Logits::of(values, static_cast<std::int64_t>(vocab), dtype);
}

VariedParameters::VariedParameters(std::size_t rows, std::size_t vocab, Random& random) {
  const auto all = static_cast<std::int32_t>(vocab);
  for (std::size_t row = 0; row < rows; ++row) {
    temperatures.push_back(
        random.one_of({1.0F, 1.0F, 0.7F, 0.7F, 1.5F, 0.05F, 8.0F, 0.0F, 1e-30F, 1e37F}));
    top_ks.push_back(random.one_of(
        {0, 0, 0, 0, 0, -1, 1, 2, 50, 64, 65, 300, 1024, 1536, 5000, all / 2, all - 1, all}));
    top_ps.push_back(random.one_of(
        {1.0F, 1.0F, 1.0F, 1.0F, 0.95F, 0.9F, 0.5F, 0.1F, 0.999F, 0.99999994F, 1e-20F}));
    min_ps.push_back(
        random.one_of({0.0F, 0.0F, 0.0F, 0.0F, 0.0F, 0.0F, 0.05F, 0.5F, 1e-4F, 1e-42F, 1.0F}));
    seeds.push_back(random.bits());
    positions.push_back(static_cast<std::int64_t>(random.below(std::size_t{1} << 40)));
  }
}

void VariedParameters::leave_top_p_alone(Random& random) {
  std::ranges::fill(top_ks, 0);
  std::ranges::fill(min_ps, 0);
  for (float& p : top_ps) p = random.one_of({0.5F, 0.5F, 0.6F, 0.75F, 0.95F, 0.999F, 0.99999994F});
}

SampleArgs VariedParameters::args(std::size_t first) const {
  SampleArgs args;
  args.temperatures = per_row(&temperatures[first]);
  args.top_ks = per_row(&top_ks[first]);
  args.top_ps = per_row(&top_ps[first]);
  args.min_ps = per_row(&min_ps[first]);
  args.seeds = per_row(&seeds[first]);
  args.positions = per_row(&positions[first]);
  return args;
}

Logits rising_rows(std::size_t rows, std::size_t vocab, std::size_t count) {
  std::vector<float> values(rows * vocab, -kInf);
  for (std::size_t row = 0; row < rows; ++row) {
    for (std::size_t i = 0; i < count; ++i) values[row * vocab + i] = static_cast<float>(i);
  }
  return Logits::of(values, static_cast<std::int64_t>(vocab), Dtype::f32);
}

}  // namespace srt::test
