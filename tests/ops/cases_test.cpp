// What `sample` promises, on every route. Expected values come from arithmetic.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "tests/support/rows.hpp"

namespace srt::test {
namespace {

using Set = std::set<int>;

Logits row_of(const std::vector<float>& values, std::size_t copies = 1) {
  std::vector<float> rows;
  for (std::size_t i = 0; i < copies; ++i) rows.insert(rows.end(), values.begin(), values.end());
  return Logits::of(rows, std::ssize(values), Dtype::f32);
}

Set kept(Route route, const std::vector<float>& values, Ask ask, const char* chain = "hf",
         bool all_ties = false) {
  const Logits logits = row_of(values);
  ask.draws = static_cast<std::int64_t>(route.trials(2000, 60));
  return sample(route, logits, spec_of(logits, chain, all_ties), args_of(ask)).support();
}

const std::vector<float> kTenths{std::log(0.4F), std::log(0.3F), std::log(0.2F), std::log(0.1F)};

ON_CPU_AND_GPU(presets, "the order of a chain decides what is kept") {
  CHECK(kept(route, kTenths, {.top_k = 2, .top_p = 0.5F}, "hf") == Set{0});
  CHECK(kept(route, kTenths, {.top_k = 2, .top_p = 0.5F}, "joint") == Set{0, 1});
  CHECK(kept(route, kTenths, {.top_p = 0.75F, .min_p = 0.4F}, "vllm") == Set{0, 1});
  CHECK(kept(route, kTenths, {.top_p = 0.75F, .min_p = 0.4F}, "hf") == Set{0, 1, 2});
  CHECK(kept(route, kTenths, {.temperature = 0.5F, .top_p = 0.8F}, "hf") == Set{0, 1});
  CHECK(kept(route, kTenths, {.temperature = 0.5F, .top_p = 0.8F}, "llamacpp") == Set{0, 1, 2});
  CHECK(kept(route, kTenths, {.temperature = 0.5F, .min_p = 0.4F}, "hf") == Set{0, 1});
  CHECK(kept(route, kTenths, {.temperature = 0.5F, .min_p = 0.4F}, "mlx") == Set{0, 1, 2});
  CHECK(kept(route, kTenths, {}) == Set{0, 1, 2, 3});
}

ON_EVERY_ROUTE(ties, "a cut through equal values follows the tie rule") {
  for (const std::size_t batch : {1U, 7U, 300U}) {
    const Logits logits = row_of({5, 3, 3, 3}, batch);
    const SampleArgs args = args_of(
        {.top_k = 2,
         .draws = divide_up(static_cast<std::int64_t>(route.trials(3000, 200)), logits.rows)});
    CHECK(sample(route, logits, args).support() == Set{0, 1});
    CHECK(sample(route, logits, spec_of(logits, "hf", true), args).support() == Set{0, 1, 2, 3});
  }
  CHECK(kept(route, {1, 1, 1, 1}, {.top_p = 0.5F}) == Set{0, 1});
  CHECK(kept(route, {1, 1, 1, 1}, {.top_p = 0.5F}, "hf", true) == Set{0, 1, 2, 3});
  CHECK(kept(route, {1, 2, 2, 1}, {.min_p = 1}) == Set{1, 2});
  CHECK(kept(route, {-1, -0.0F, 0.0F, -1}, {.temperature = 0}) == Set{1});
  CHECK(kept(route, {-1, -0.0F, 0.0F, 0.0F}, {.top_k = 2}) == Set{1, 2});
}

// A kernel sorts up to 256 candidates, but answers only from the first 128.
ON_EVERY_ROUTE(many_ties, "a small top-k keeps the right ones of a few hundred equal values") {
  constexpr std::int32_t kApart = 72;
  for (const std::int32_t count : {128, 129, 200, 256, 257}) {
    std::vector<float> values(20011, -100);
    for (std::int32_t i = 0, id = 0; i < count; ++i, id += kApart) values[id] = i < 40 ? 1.01F : 1;
    const Logits logits = row_of(values);
    const SampleArgs args =
        args_of({.top_k = 50, .draws = static_cast<std::int64_t>(route.trials(5000, 60))});
    for (const bool all_ties : {false, true}) {
      CAPTURE(count, all_ties);
      const sampling_rt::Spec spec = spec_of(logits, "hf", all_ties);
      const Drawn drawn = sample(route, logits, spec, args);
      const std::int32_t kept_count = all_ties ? count : 50;
      CHECK(*drawn.support().rbegin() < kept_count * kApart);
      CHECK(*drawn.support().rbegin() > kept_count * kApart * 3 / 4);
      CHECK(drawn == sample(kCpu, logits, spec, args));
    }
  }
}

ON_EVERY_ROUTE(special_values, "masked tokens and NaN are never drawn and +inf takes all") {
  for (const Ask ask : {Ask{}, Ask{.top_k = 3}, Ask{.top_p = 0.999F}, Ask{.temperature = 3e38F}}) {
    CHECK(kept(route, {kNan, 0, -kInf, 1}, ask) == Set{1, 3});
    CHECK(kept(route, {3e38F, kInf, kNan, kInf}, ask) == Set{1, 3});
  }
  CHECK(kept(route, {kInf, 0, kInf, kInf}, {.top_p = 0.5F}) == Set{0, 2});
  CHECK(kept(route, {3e38F, -3e38F, -kInf, -kInf}, {.temperature = 3e38F}) == Set{0, 1});
  CHECK(kept(route, {1, 2, 2, 1.999F}, {.temperature = 1e-45F}) == Set{1, 2});
}

ON_EVERY_ROUTE(bad_rows, "a bad row is flagged and leaves the others unchanged") {
  Random random(1);
  const Logits good = peaked_rows(5, 50257, Dtype::bf16, random);
  std::vector<float> values = good.values();
  std::fill_n(values.begin() + 50257, 50257, kNan);
  std::fill_n(values.begin() + 3L * 50257, 50257, -kInf);
  const Logits bad = Logits::of(values, 50257, Dtype::bf16);
  for (const Ask ask : {Ask{}, Ask{.temperature = 0}, Ask{.top_k = 50}, Ask{.top_p = 0.9F}}) {
    Drawn expected = sample(route, good, args_of(ask));
    expected.tokens[1] = expected.tokens[3] = 0;
    expected.status = {0, SAMPLING_RT_ROW_NAN | SAMPLING_RT_ROW_EMPTY, 0, SAMPLING_RT_ROW_EMPTY, 0};
    CHECK(sample(route, bad, args_of(ask)) == expected);
  }
}

ON_EVERY_ROUTE(bad_parameters, "an invalid parameter in a row gives the greedy token and a flag") {
  const std::vector<float> temperatures{1, -1, kNan, kInf, 1, 1, 1, 1, 1, 1};
  const std::vector<double> top_ps{1, 1, 1, 1, 0, 1.5, kNan, 1, 1, 1};
  const std::vector<float> min_ps{0, 0, 0, 0, 0, 0, 0, -0.1F, 1.5F, kNan};
  SampleArgs args = args_of({.draws = 100});
  args.temperatures = per_row(temperatures.data());
  args.top_ps = per_row(top_ps.data());
  args.min_ps = per_row(min_ps.data());
  const Drawn drawn = sample(route, row_of({1, 1, 1.1F, 1}, 10), args);
  CHECK(Set(drawn.tokens.begin(), drawn.tokens.begin() + 100) == Set{0, 1, 2, 3});
  CHECK(Set(drawn.tokens.begin() + 100, drawn.tokens.end()) == Set{2});
  std::vector<std::uint32_t> flags(10, SAMPLING_RT_ROW_BAD_PARAMETER);
  flags[0] = 0;
  CHECK(drawn.status == flags);
}

/// Samples one row with no status output.
void sample_without_status(const sampling_rt::Runtime& owner, Route route,
                           const std::vector<float>& values) {
  const Logits logits = row_of(values);
  std::int32_t token = -1;
  SampleArgs args;
  args.logits = logits.data.data();
  args.batch = 1;
  args.tokens = &token;
  args.blocks_per_row = route.blocks_per_row;
  owner.kernel(spec_of(logits), route.device).sample_host(args);
}

ON_EVERY_ROUTE(sticky_marks, "a flagged row shows in the counters without a status output") {
  const sampling_rt::Runtime fresh;
  const auto status_after = [&](const std::vector<float>& values) {
    sample_without_status(fresh, route, values);
    return fresh.stats().row_status;
  };
  CHECK(status_after({1, 2, -kInf, kInf}) == 0);
  CHECK(status_after({1, 2, 3, kNan}) == SAMPLING_RT_ROW_NAN);
  CHECK(status_after({1, 2, 3, 4}) == SAMPLING_RT_ROW_NAN);
  CHECK(status_after({-kInf, -kInf, -kInf, -kInf}) ==
        (SAMPLING_RT_ROW_NAN | SAMPLING_RT_ROW_EMPTY));
}

ON_EVERY_ROUTE(views, "padding and alignment change nothing") {
  for (const auto& [vocab, stride, dtype] :
       {std::tuple{1000U, 1024U, Dtype::f32}, {50257U, 50304U, Dtype::bf16}}) {
    Random random(vocab);
    const Logits dense = varied_rows(kRowKinds, vocab, dtype, random);
    const VariedParameters parameters(kRowKinds, vocab, random);
    const Drawn expected = sample(route, dense, parameters.args());
    for (const std::size_t row_stride : {stride, stride + 1}) {
      Logits padded = Logits::of(std::vector(kRowKinds * row_stride, kInf), dense.vocab, dtype);
      for (std::int64_t row = 0; row < dense.rows; ++row) {
        std::memcpy(&padded.data[static_cast<std::size_t>(row) * row_stride * size_of(dtype)],
                    dense.row(row), dense.row_bytes());
      }
      SampleArgs args = parameters.args();
      args.batch = dense.rows;
      args.row_stride = static_cast<std::int64_t>(row_stride);
      CHECK(sample(route, padded, args) == expected);
    }
  }
}

ON_CPU_AND_GPU(neighbours, "with its own seed a request keeps its token in any batch") {
  constexpr std::size_t kRows = 3 * kRowKinds;
  Random random(3);
  const Logits logits = varied_rows(kRows, 50257, Dtype::bf16, random);
  const VariedParameters parameters(kRows, 50257, random);
  const Ids together = sample(route, logits, parameters.args()).tokens;
  for (std::size_t first = 0; first < kRows; ++first) {
    SampleArgs args =
        parameters.args(first);  // Each row is in turn first, alone, or beside others.
    args.logits = logits.row(static_cast<std::int64_t>(first));
    args.batch = static_cast<std::int64_t>(std::min(first % 3 * 2 + 1, kRows - first));
    const auto from = together.begin() + static_cast<std::ptrdiff_t>(first);
    CHECK(sample(route, logits, args).tokens == Ids(from, from + args.batch));
  }
}

ON_EVERY_ROUTE(seeds, "one seed stands for mixed seeds and draws stand for positions") {
  const Logits logits = row_of(std::vector(1000, 0.0F), 6);
  const Ids three_each =
      sample(route, logits, args_of({.draws = 3, .seed = 9, .position = 40})).tokens;
  CHECK(Set(three_each.begin(), three_each.end()).size() >= 16);
  CHECK(sampling_rt_row_seed(9, 0) == 9);

  std::vector<std::uint64_t> seeds;
  for (std::uint64_t row = 0; row < 6; ++row) seeds.push_back(sampling_rt_row_seed(9, row));
  for (const std::int32_t position : {40, 41, 42}) {
    SampleArgs args;
    args.positions = sampling_rt::single(&position);
    for (const auto& given : {per_row(seeds.data()), sampling_rt::single(seeds.data())}) {
      args.seeds = given;
      const Ids tokens = sample(route, logits, args).tokens;
      for (std::size_t row = 0; row < 6; ++row)
        CHECK(tokens[row] == three_each[3 * row + static_cast<std::size_t>(position - 40)]);
    }
  }
}

ON_CPU_AND_GPU(flat_nucleus, "top-p alone keeps as many tokens of a flat row as it takes") {
  const Logits logits = Logits::of(std::vector(50257, 2.0F), 50257, Dtype::bf16);
  const Set support = sample(route, logits, args_of({.top_p = 0.9F, .draws = 2000})).support();
  CHECK(*support.rbegin() < 45232);  // ceil(0.9 * 50257)
  CHECK(*support.rbegin() > 45000);
}

ON_EVERY_ROUTE(widths, "wide outputs and wide parameters give the same tokens") {
  Random random(4);
  const Logits logits = peaked_rows(3, 1000, Dtype::f32, random);
  const Ids narrow = sample(route, logits, args_of({.temperature = 2.7F, .draws = 20})).tokens;
  const std::vector<double> temperatures(3, 2.7);
  const std::vector<std::int64_t> top_ks{(1LL << 32) + 1, -(1LL << 32) + 1, 1000};  // All off.
  std::vector<std::int64_t> wide(narrow.size(), -1);
  SampleArgs args = args_of({.temperature = 0, .top_k = 1, .draws = 20});  // The arrays win.
  args.logits = logits.data.data();
  args.batch = 3;
  args.tokens = wide.data();
  args.token_dtype = SAMPLING_RT_I64;
  args.temperatures = per_row(temperatures.data());
  args.top_ks = per_row(top_ks.data());
  args.blocks_per_row = route.blocks_per_row;
  runtime().kernel(spec_of(logits), route.device).sample_host(args);
  CHECK(wide == std::vector<std::int64_t>(narrow.begin(), narrow.end()));

  args.batch = 0;
  std::ranges::fill(wide, -1);
  runtime().kernel(spec_of(logits), route.device).sample(args);
  CHECK(wide == std::vector<std::int64_t>(wide.size(), -1));
}

ON_EVERY_ROUTE(taken_marks, "taking the row status clears it, until a row raises a bit again") {
  sampling_rt::Runtime fresh;
  const auto run = [&](float logit) {
    sample_without_status(fresh, route, {logit, -kInf, -kInf, -kInf});
  };
  run(kNan);
  CHECK(fresh.take_row_status() == (SAMPLING_RT_ROW_NAN | SAMPLING_RT_ROW_EMPTY));
  run(1);
  CHECK((fresh.stats().row_status == 0 && fresh.take_row_status() == 0));
  run(-kInf);
  CHECK(fresh.stats().row_status == SAMPLING_RT_ROW_EMPTY);
  CHECK(fresh.take_row_status() == SAMPLING_RT_ROW_EMPTY);
}

}  // namespace
}  // namespace srt::test
