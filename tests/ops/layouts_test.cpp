// Other ways to lay out the same request give the same result.
#include "tests/support/requests.hpp"
#include "tests/support/selection.hpp"

namespace srt::test {
namespace {

ON_EVERY_ROUTE(half_parameters, "16-bit parameters act as their values do in f32") {
  Random random(1);
  const Logits logits = peaked_rows(6, 4096, Dtype::f32, random);
  const std::vector<float> temperatures{0, 0.75F, 1.5F, 0x1p-20F, kInf, 3};
  const std::vector<float> top_ps{1, 0.5F, 0.875F, 1, 1, 0.9375F};
  SampleArgs args = args_of({.draws = 3});
  args.temperatures = per_row(temperatures.data());
  args.top_ps = per_row(top_ps.data());
  const Drawn expected = sample(kCpu, logits, args);
  for (const Dtype dtype : {Dtype::f16, Dtype::bf16}) {
    const Logits narrow_temperatures = Logits::of(temperatures, 6, dtype);
    const Logits narrow_top_ps = Logits::of(top_ps, 6, dtype);
    args.temperatures = {narrow_temperatures.data.data(), tools::public_dtype(dtype), 0};
    args.top_ps = {narrow_top_ps.data.data(), tools::public_dtype(dtype), 0};
    CHECK(sample(route, logits, args) == expected);
  }
}

ON_EVERY_ROUTE(repeated_seed, "a repeated seed is every row's own, and a single one is mixed") {
  const Logits logits = Logits::of(std::vector<float>(std::size_t{4} * 4096), 4096, Dtype::f32);
  const std::vector<std::uint64_t> seeds(4, 7);
  SampleArgs args;
  args.seeds = per_row(seeds.data());
  const Drawn each = sample(kCpu, logits, args);
  args.seeds.single = SAMPLING_RT_REPEATED;
  CHECK(sample(route, logits, args) == each);
  args.seeds.single = SAMPLING_RT_SINGLE;
  CHECK(sample(route, logits, args).support().size() == 4);
}

ON_EVERY_ROUTE(strided_tokens, "tokens go to their columns of a wider buffer, and nowhere else") {
  Random random(2);
  const Logits logits = peaked_rows(3, 4096, Dtype::f32, random);
  SampleArgs args = args_of({.top_k = 20, .draws = 2});
  const Ids dense = sample(kCpu, logits, args).tokens;
  Ids buffer(12, -7);
  args.logits = logits.data.data();
  args.batch = 3;
  args.tokens = &buffer[1];
  args.token_row_stride = 4;
  args.blocks_per_row = route.blocks_per_row;
  const sampling_rt::Kernel kernel = runtime().kernel(spec_of(logits), route.device);
  kernel.sample_host(args);
  CHECK(buffer ==
        Ids{-7, dense[0], dense[1], -7, -7, dense[2], dense[3], -7, -7, dense[4], dense[5], -7});
  CHECK(kernel.audit(args).passed == 1);
}

ON_EVERY_ROUTE(strided_selection, "topk fills interleaved outputs, from a length for each row") {
  const Logits scores =
      scores_from(4, 6, Dtype::f32, [](auto row, auto column) { return row + column; });
  const Ids lengths{3, 1, 6, 4};
  const Ids starts{1, 0, 0, 0};
  const Ids pages{10, 20};
  Ids buffer(20, -7);
  TopKArgs args;
  args.scores = scores.data.data();
  args.batch = 4;
  args.columns = 6;
  args.starts = per_row(starts.data());
  args.lengths = per_row(lengths.data());
  args.lengths_by_row = 1;
  args.rows_per_request = 2;
  args.page_table = pages.data();
  args.page_table_height = 2;
  args.page_table_width = 1;
  args.page_size = 10;
  args.indices = buffer.data();
  args.values = &buffer[2];
  args.index_row_stride = args.value_row_stride = 5;
  args.blocks_per_row = route.blocks_per_row;
  runtime().kernel(topk_spec_of(scores, 2), route.device).topk_host(args);
  const auto bits = [](float x) { return static_cast<int>(bits_of(x)); };
  CHECK(buffer == Ids{101, 102, bits(2), bits(3), -7, 100, -1,  bits(1), bits(-kInf), -7,
                      204, 205, bits(6), bits(7), -7, 202, 203, bits(5), bits(6),     -7});
}

ON_EVERY_ROUTE(short_mask, "a mask that stops short of the padding bans it") {
  constexpr std::size_t kWidth = 4096;  // Its last 64 columns are padding, and are the largest.
  const Logits logits = scores_from(2, kWidth, Dtype::bf16, [](auto, auto column) {
    return column >= 4032 ? 50 : column == 4031 ? 9 : 0;
  });
  const Ids mask(kWidth, -1);
  const Ids indices{0, -1};
  sampling_rt::Spec spec = spec_of(logits);
  spec.bitmask = 1;
  SampleArgs args = args_of({.temperature = 0});
  args.bitmask = sampling_rt::lists(mask.data(), 126);
  args.bitmask_indices = per_row(indices.data());
  args.bitmask_rows = 1;
  CHECK(sample(route, logits, spec, args).tokens == Ids{4031, 4032});
  args.temperature = 9;
  const std::vector<float> probs = filter(route, logits, spec, args).rows.values();
  CHECK((probs[4031] > 0 && probs[4032] == 0 && probs[4095] == 0 && probs[kWidth + 4095] > 0));

  args.bitmask.width = 125;
  CHECK_REFUSES(sample(route, logits, spec, args), "with vocab=");
  for (const std::int32_t unpacked : {4096, 4032}) {
    args.bitmask.width = unpacked;
    CHECK_REFUSES(sample(route, logits, spec, args), "pack 32 tokens into each word");
  }
}

ON_CPU_AND_GPU(exact_top_k, "an exact top-k splits its ties, while top-p keeps its own") {
  std::vector<float> values(4096, -kInf);
  std::ranges::copy(std::array{1.0F, 0.0F, 0.0F, 0.0F, 0.0F}, values.begin());
  const Logits logits = Logits::of(values, 4096, Dtype::f32);
  const auto kept = [&](const char* chain, const Ask& ask, int exact) {
    SampleArgs args = args_of(ask);
    args.exact_top_k = exact;
    const Filtered filtered = filter(route, logits, spec_of(logits, chain, true), args);
    return std::ranges::count_if(filtered.rows.values(), [](float p) { return p > 0; });
  };
  // The first token has 0.58 of the mass of the first three, and 0.40 of that of all five.
  for (const char* chain : {"hf", "mlx"}) {
    CHECK(kept(chain, {.temperature = 2, .top_k = 3}, 0) == 5);
    CHECK(kept(chain, {.temperature = 2, .top_k = 3}, 1) == 3);
    CHECK(kept(chain, {.top_k = 3, .top_p = 0.6F}, 1) == 3);
    CHECK(kept(chain, {.top_p = 0.5F}, 1) == 5);
  }
  CHECK(kept("hf", {.top_k = 3, .top_p = 0.5F}, 1) == 1);
  CHECK(kept("mlx", {.top_k = 3, .top_p = 0.5F}, 1) == 3);
}

ON_CPU_AND_GPU(exact_top_k_varied, "an exact top-k passes the audit on rows of every kind") {
  Random random(3);
  for (const char* chain : {"hf", "mlx"}) {
    const Logits logits = varied_rows(4 * kRowKinds, 9001, Dtype::bf16, random);
    const VariedParameters parameters(4 * kRowKinds, 9001, random);
    const sampling_rt::Spec spec = spec_of(logits, chain, true);
    SampleArgs args = parameters.args();
    args.seeds = {};
    args.exact_top_k = 1;
    args.draws = 50;
    Drawn expected = sample(kCpu, logits, spec, args);
    CHECK((sample(route, logits, spec, args) == expected));
    args.logits = logits.data.data();
    args.batch = logits.rows;
    args.tokens = expected.tokens.data();
    CHECK(runtime().kernel(spec, SAMPLING_RT_DEVICE_CPU).audit(args).passed == 1);
  }
}

}  // namespace
}  // namespace srt::test
