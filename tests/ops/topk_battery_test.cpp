// Top-K selection against a stable sort, over many sizes and kinds of row.
#include <array>
#include <cmath>

#include "tests/support/selection.hpp"
#include "tools/common/gpu.hpp"

namespace srt::test {
namespace {

struct Size {
  Dtype dtype;
  std::size_t columns;
  std::int64_t k;
  sampling_rt_sort sort = SAMPLING_RT_SORT_ASCENDING;
  std::size_t rows = kRowKinds;
};

void check_every_kind_of_row(const std::vector<Route>& routes, std::initializer_list<Size> sizes,
                             bool last_ties = false) {
  Random random(6);
  for (const Size& size : sizes) {
    const Logits scores = varied_rows(size.rows, size.columns, size.dtype, random);
    for (const Windows& windows :
         {Windows::whole(scores),
          Windows::random(scores, static_cast<std::size_t>(size.k), random)}) {
      const Selected expected = Ranked(scores, windows, last_ties).best(size.k, size.sort);
      sampling_rt::Spec spec = topk_spec_of(scores, size.k, size.sort);
      if (last_ties) spec.ties = SAMPLING_RT_TIES_LAST;
      TopKArgs args = windows.args();
      args.index_dtype = random.one_of({SAMPLING_RT_I32, SAMPLING_RT_I64});
      for (const Route route : routes) {
        CAPTURE(name_of(size.dtype), size.columns, size.k, size.sort, route.blocks_per_row);
        CHECK_SELECTS(select(route, scores, spec, args), expected);
      }
    }
  }
}

void check_limits(const std::vector<Route>& routes) {
  constexpr sampling_rt_sort kByValue = SAMPLING_RT_SORT_VALUE;
  check_every_kind_of_row(routes, {{Dtype::f32, 1, 1},
                                   {Dtype::f16, 777, 777, kByValue},
                                   {Dtype::bf16, 8192, 8192, kByValue},
                                   {Dtype::f32, 8192, 2048},
                                   {Dtype::f32, 8193, 8192},
                                   {Dtype::f32, 16385, 1},
                                   {Dtype::f16, 50257, 3001, kByValue},
                                   {Dtype::f32, 70001, 8192},
                                   {Dtype::bf16, 163840, 2048},
                                   {Dtype::f16, 300007, 512},
                                   {Dtype::f32, 1 << 22, 2048, SAMPLING_RT_SORT_ASCENDING, 4}});
}

TEST_CASE("cpu: topk equals a stable sort from the smallest sizes to the largest") {
  check_limits({kCpu});
}

TEST_CASE("gpu: topk equals a stable sort from the smallest sizes to the largest", "[gpu]") {
  check_limits(gpu_routes());
}

ON_CPU_AND_GPU(last_ties, "with ties last, topk equals a stable sort of the reversed row") {
  check_every_kind_of_row({route},
                          {{Dtype::f16, 777, 301, SAMPLING_RT_SORT_VALUE},
                           {Dtype::bf16, 8190, 2048},
                           {Dtype::f32, 70001, 8192},
                           {Dtype::bf16, 40003, 500}},
                          true);
}

TEST_CASE("emulated: topk equals a stable sort on rows of every kind", "[emulated]") {
  const std::vector<Route> routes = emulated_routes({2, 16});
  check_every_kind_of_row(routes, {{Dtype::f32, 40001, 512}, {Dtype::f32, 8000, 512}});
  check_every_kind_of_row(routes, {{Dtype::f16, 20011, 777, SAMPLING_RT_SORT_VALUE}}, true);
}

/// Each length is at an edge of a block's size or of a route, and one module serves every k.
void check_lengths_and_ks(const std::vector<Route>& routes, Dtype dtype, sampling_rt_sort sort,
                          std::initializer_list<std::size_t> lengths) {
  constexpr std::int64_t kMost = 2048;
  Random random(12);
  for (const std::size_t columns : lengths) {
    const Logits scores = varied_rows(kRowKinds, columns, dtype, random);
    const Ranked ranked(scores);
    const auto spec = sampling_rt::Spec::topk(tools::public_dtype(dtype), 1 << 20, kMost, sort);
    for (const Route route : routes) {
      TopKArgs args;
      const auto most = std::min(static_cast<std::size_t>(kMost), columns + 2);
      args.k = 1 + static_cast<std::int64_t>(random.below(random.one_of({most, most / 16 + 1})));
      CAPTURE(name_of(dtype), columns, args.k, sort, route.blocks_per_row);
      CHECK_SELECTS(select(route, scores, spec, args), ranked.best(args.k, sort));
    }
  }
}

ON_CPU_AND_GPU(any_k, "a launch selects any k up to the spec's, from rows of any length") {
  for (const Dtype dtype : {Dtype::f32, Dtype::bf16}) {
    check_lengths_and_ks({route, route}, dtype,
                         dtype == Dtype::f32 ? SAMPLING_RT_SORT_VALUE : SAMPLING_RT_SORT_ASCENDING,
                         {2, 33, 256, 1017, 1023, 1024, 2048, 3000, 4096, 8191, 16383, 16384, 16392,
                          32768, 65537, 131072, 131080});
  }
}

TEST_CASE("emulated: a launch selects any k up to the spec's", "[emulated]") {
  const std::vector<Route> routes = emulated_routes({1, 2});
  check_lengths_and_ks(routes, Dtype::bf16, SAMPLING_RT_SORT_ASCENDING,
                       {33, 1023, 1024, 4096, 16384, 32768});
  check_lengths_and_ks(routes, Dtype::f32, SAMPLING_RT_SORT_VALUE, {256, 3000, 33001});
}

/// The kernel fits its bins to a few scores, and these rows are unlike a bell.
Logits rows_that_defeat_bins(std::size_t columns, Dtype dtype) {
  Random random(13);
  return scores_from(8, columns, dtype, [&](std::size_t row, std::size_t i) {
    const float x = random.bell();
    const std::array kinds{1000 + x,
                           std::exp(6 * x),
                           std::max(x - 2, 0.0F),
                           i % 2 == 0 ? -1e4F : x,
                           i < 4 || i + 128 > columns ? kInf : x,
                           x * 1e-41F,
                           x * 8e37F,
                           i % 97 == 0 ? x : kNan};
    return kinds.at(row);
  });
}

void check_rows_that_defeat_bins(const std::vector<Route>& routes, Dtype dtype) {
  for (const std::size_t columns : {900U, 8192U, 30000U}) {
    const Logits scores = rows_that_defeat_bins(columns, dtype);
    const auto spec = sampling_rt::Spec::topk(tools::public_dtype(dtype), 1 << 20, 2048);
    TopKArgs args;
    args.k = static_cast<std::int64_t>(columns / 16);
    const Selected expected = Ranked(scores).best(args.k);
    for (const Route route : routes) {
      CAPTURE(name_of(dtype), columns, route.blocks_per_row);
      CHECK_SELECTS(select(route, scores, spec, args), expected);
    }
  }
}

ON_CPU_AND_GPU(odd_rows, "topk is exact on offset, long-tailed, clipped, tiny and huge scores") {
  for (const Dtype dtype : {Dtype::f32, Dtype::f16, Dtype::bf16})
    check_rows_that_defeat_bins({route}, dtype);
}

TEST_CASE("emulated: topk is exact on offset, long-tailed, clipped, tiny and huge scores",
          "[emulated]") {
  check_rows_that_defeat_bins(emulated_routes({1, 2}), Dtype::bf16);
}

TEST_CASE("gpu: topk on a few rows of every kind, for the sanitizer", "[gpu][sanitize]") {
  const std::vector<Route> routes = gpu_routes();
  check_every_kind_of_row(
      {routes.front(), routes.back()},
      {{Dtype::f16, 777, 777, SAMPLING_RT_SORT_VALUE, 3}, {Dtype::f32, 40001, 512}});
  const Logits runs = misleading_rows();
  CHECK_SELECTS(select(routes.back(), runs, topk_spec_of(runs, 8192)), Ranked(runs).best(8192));
}

/// Rows take turns at being unique, rounded to bf16, all equal and eight plateaus.
Logits battery_rows(std::size_t rows, std::size_t columns, std::size_t first_kind, Random& random) {
  return scores_from(rows, columns, Dtype::f32, [&](std::size_t row, std::size_t i) {
    const std::size_t kind = (first_kind + row) % 4;
    if (kind == 0) return static_cast<float>((i * 104729 + row) % columns) - 1000;
    if (kind == 1) return float_of(bits_of(random.bell()) & 0xffff0000U);
    return kind == 2 ? 0.25F : static_cast<float>(random.below(8));
  });
}

void check_repeated_launches(const Logits& scores, const Windows& windows) {
  const Ranked ranked(scores, windows);
  const driver::DeviceMemory rows(scores.data.data(), scores.data.size());
  const driver::DeviceMemory starts = on_device(windows.starts);
  const driver::DeviceMemory ends = on_device(windows.ends);
  std::vector<Route> routes = gpu_routes();
  routes.push_back(kGpu);
  for (const std::int64_t k : {512, 1024, 2048}) {
    const Wide expected = ranked.best(k).indices;
    const sampling_rt::Kernel kernel = runtime().kernel(topk_spec_of(scores, k));
    for (std::size_t launch = 0; launch < 2 * routes.size(); ++launch) {
      const driver::DeviceMemory indices = on_device(Wide(expected.size(), -2));
      TopKArgs args;
      args.scores = rows.get();
      args.batch = scores.rows;
      args.columns = scores.vocab;
      args.indices = indices.get();
      args.index_dtype = SAMPLING_RT_I64;
      args.starts = per_row(starts.get<std::int64_t>());
      args.ends = per_row(ends.get<std::int64_t>());
      args.blocks_per_row = routes[launch % routes.size()].blocks_per_row;
      kernel.topk(args);
      CAPTURE(scores.rows, scores.vocab, k, args.blocks_per_row);
      CHECK((from_device<std::int64_t>(indices, expected.size()) == expected));
    }
  }
}

TEST_CASE("gpu: topk gives the same exact output on every launch of a battery", "[gpu]") {
  require_gpu();
  Random random(8);
  for (const std::size_t rows : {1U, 8U, 149U, 297U, 400U}) {
    for (const std::size_t columns : {4096U, 4099U, 32768U, 32771U, 131072U, 100'001U}) {
      for (std::size_t first_kind = 0; first_kind < (rows == 1 ? 4 : 1); ++first_kind) {
        const Logits scores = battery_rows(rows, columns, first_kind, random);
        Windows whole = Windows::whole(scores);
        if (rows > 1) whole.ends[random.below(rows)] = 300;
        check_repeated_launches(scores, whole);
        check_repeated_launches(scores, Windows::random(scores, 512, random));
      }
    }
  }
}

TEST_CASE("gpu: one captured graph selects from a growing context, and compiles nothing", "[gpu]") {
  const std::vector<Route> routes = gpu_routes();
  Random random(9);
  const Logits scores = varied_rows(2, 70000, Dtype::bf16, random);
  const driver::DeviceMemory rows = on_device(scores.data);
  const driver::DeviceMemory length(sizeof(std::int32_t));
  const driver::DeviceMemory indices(sizeof(std::int32_t) * 2 * 2048);
  const sampling_rt::Kernel kernel = runtime().kernel(topk_spec_of(scores, 2048));
  const std::uint64_t built = runtime().stats().built;
  const tools::Stream stream;
  for (const Route route : routes) {
    TopKArgs args;
    args.scores = rows.get();
    args.batch = 2;
    args.columns = scores.vocab;
    args.indices = indices.get();
    args.lengths = per_row(length.get<std::int32_t>());
    args.rows_per_request = 2;
    args.blocks_per_row = route.blocks_per_row;
    const tools::Graph graph(stream, [&] { kernel.topk(args, stream.get()); });
    for (const std::int32_t now : {1, 2048, 2049, 8193, 8194, 16385, 33000, 70000}) {
      length.upload(&now, sizeof now);
      graph.replay(stream);
      stream.wait();
      const Ids got = from_device(indices, std::size_t{2} * 2048);
      CAPTURE(now, route.blocks_per_row);
      CHECK((Wide(got.begin(), got.end()) ==
             Ranked(scores, {{0, 0}, {now - 1, now}}).best(2048).indices));
    }
  }
  static_cast<void>(runtime().kernel(sampling_rt::Spec::topk(SAMPLING_RT_BF16, 1 << 20, 2048)));
  CHECK(runtime().stats().built == built);
}

TEST_CASE("gpu: topk reaches rows that lie 2^31 elements apart", "[gpu]") {
  require_gpu();
  constexpr std::size_t kStride = std::size_t{1} << 31;
  Random random(10);
  const Logits scores = varied_rows(3, 20000, Dtype::bf16, random);
  const driver::DeviceMemory rows(2 * kStride * 2 + scores.row_bytes());
  for (std::size_t row = 0; row < 3; ++row)
    rows.upload(scores.row(static_cast<std::int64_t>(row)), scores.row_bytes(), row * kStride * 2);
  const Wide expected = Ranked(scores).best(2048).indices;
  const driver::DeviceMemory indices = on_device(Wide(expected.size(), -2));
  TopKArgs args;
  args.scores = rows.get();
  args.batch = 3;
  args.columns = scores.vocab;
  args.row_stride = kStride;
  args.indices = indices.get();
  args.index_dtype = SAMPLING_RT_I64;
  runtime().kernel(topk_spec_of(scores, 2048)).topk(args);
  CHECK((from_device<std::int64_t>(indices, expected.size()) == expected));
}

}  // namespace
}  // namespace srt::test
