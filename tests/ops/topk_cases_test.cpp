// What top-K selection gives, on the CPU and by every route on the GPU.
#include <algorithm>
#include <utility>

#include "tests/support/selection.hpp"

namespace srt::test {
namespace {

constexpr std::int64_t kMostInt64 = std::numeric_limits<std::int64_t>::max();

/// `rows` copies of 4 9 5 10 3 2 6 8.
Logits eight_scores(std::size_t rows = 1) {
  constexpr std::array kScores{4, 9, 5, 10, 3, 2, 6, 8};
  return scores_from(rows, 8, Dtype::f32, [&](auto, std::size_t i) { return kScores.at(i); });
}

Wide best_four(Route route, const Logits& scores, const TopKArgs& args = {}) {
  return select(route, scores, topk_spec_of(scores, 4), args).indices;
}

void check_whole_rows(Route route, const Logits& scores, std::int64_t k) {
  CHECK_SELECTS(select(route, scores, topk_spec_of(scores, k)), Ranked(scores).best(k));
}

ON_EVERY_ROUTE(selects_by_hand, "topk keeps the best scores, and the first of those that tie") {
  CHECK(best_four(route, eight_scores()) == Wide{1, 3, 6, 7});
  const Logits tied = Logits::of(std::vector<float>{4, 9, 7, 9, 7, 2, 7, 8}, 8, Dtype::f32);
  CHECK(best_four(route, tied) == Wide{1, 2, 3, 7});
  const Selected ranked = select(route, tied, topk_spec_of(tied, 4, SAMPLING_RT_SORT_VALUE));
  CHECK(ranked.indices == Wide{1, 3, 7, 2});
  CHECK(ranked.values == Logits::of(std::vector<float>{9, 9, 8, 7}, 4, Dtype::f32).data);
}

ON_EVERY_ROUTE(orders_special_values, "topk ranks NaN after -inf, and -0 with +0") {
  const Logits scores =
      Logits::of(std::vector<float>{kNan, -0.0F, -kNan, -kInf, 0.0F, kNan}, 6, Dtype::f32);
  const Selected ranked = select(route, scores, topk_spec_of(scores, 4, SAMPLING_RT_SORT_VALUE));
  CHECK(ranked.indices == Wide{1, 4, 3, 0});
  CHECK(ranked.values == Logits::of(std::vector{-0.0F, 0.0F, -kInf, kNan}, 4, Dtype::f32).data);
}

ON_EVERY_ROUTE(settles_rounded_ties, "topk takes the lowest-index ties of rounded scores") {
  Random random(1);
  const Logits rounded =
      scores_from(4, 32768, Dtype::bf16, [&](auto, auto) { return random.uniform(); });
  const Logits widened = Logits::of(rounded.values(), rounded.vocab, Dtype::f32);
  const std::vector<float> values = widened.values();
  const auto kth =
      static_cast<std::size_t>(Ranked(widened).best(512, SAMPLING_RT_SORT_VALUE).indices[511]);
  REQUIRE(std::count(values.begin(), values.begin() + 32768, values[kth]) > 100);
  check_whole_rows(route, rounded, 512);
  check_whole_rows(route, widened, 512);
}

ON_EVERY_ROUTE(selects_from_hostile_rows,
               "topk is exact on rows that defeat a histogram or a sample") {
  constexpr std::size_t kColumns = 100'003;
  Random random(2);
  const auto score_of = [&](std::size_t row, std::size_t i) -> float {
    const auto at = static_cast<float>(i);
    switch (row) {
      case 0:  // One bin of any first histogram, under an outlier.
        return i == 7 ? 1e30F : 1 + static_cast<float>(random.below(4096)) * 0x1p-23F;
      case 1:
        return 1.5F;
      case 2:
        return static_cast<float>(i * 8 / kColumns * 3 % 8);
      case 3:
        return at;
      case 4:
        return -at;
      case 5:
        return random.below(500) == 0 ? random.bell() : -kInf;
      case 6:
        return random.below(500) == 0 ? random.one_of({-kInf, 1.0F}) : kNan;
      case 7:
        return kNan;
      case 8:  // The k-th is many binades below the first.
        return i % 1000 == 0 ? 1e30F : -1 - random.uniform();
      default:
        return random.bell() + (i % (std::size_t{2} << (row - 9)) == 1 ? 8.0F : 0.0F);
    }
  };
  const Logits scores = scores_from(22, kColumns, Dtype::f32, score_of);
  for (const std::int64_t k : {512, 2048}) check_whole_rows(route, scores, k);
}

ON_EVERY_ROUTE(recovers_from_wrong_guesses,
               "topk is exact when its guessed threshold is too high or too low") {
  const Logits scores = misleading_rows();
  static const Selected expected = Ranked(scores).best(8192);
  CHECK_SELECTS(select(route, scores, topk_spec_of(scores, 8192)), expected);
}

ON_EVERY_ROUTE(pads_short_rows, "topk pads a row shorter than k with -1, and clamps lengths") {
  const Wide lengths{0, -1, 3, 5, 9, kMostInt64, -kMostInt64 - 1};
  TopKArgs args;
  args.lengths = per_row(lengths.data());
  CHECK(best_four(route, eight_scores(7), args) == Wide{-1, -1, -1, -1, -1, -1, -1, -1, 0, 1,
                                                        2,  -1, 0,  1,  2,  3,  1,  3,  6, 7,
                                                        1,  3,  6,  7,  -1, -1, -1, -1});
}

ON_EVERY_ROUTE(shares_a_length, "topk gives row j of a request's n its length - n + 1 + j") {
  const Ids lengths{2, 9};
  TopKArgs args;
  args.lengths = per_row(lengths.data());
  args.rows_per_request = 3;
  CHECK(best_four(route, eight_scores(6), args) ==
        Wide{-1, -1, -1, -1, 0, -1, -1, -1, 0, 1, -1, -1, 1, 2, 3, 6, 1, 3, 6, 7, 1, 3, 6, 7});
}

ON_EVERY_ROUTE(counts_from_the_window,
               "topk counts from a window's start, and sees nothing outside it") {
  for (const std::int64_t end : {3001, 40001}) {
    const Logits scores = scores_from(1, 50000, Dtype::f32, [&](auto, std::size_t i) {
      if (i < 37 || std::cmp_greater_equal(i, end)) return kInf;
      return i == 37 || i == 40 || i == 1037 || std::cmp_equal(i + 1, end) ? 1.0F : 0.0F;
    });
    CHECK(best_four(route, scores, Windows{{37}, {end}}.args()) == Wide{0, 3, 1000, end - 38});
  }
  const Windows clamped{{-5, 6, 5, kMostInt64}, {2, 99, 4, kMostInt64}};
  CHECK(best_four(route, eight_scores(4), clamped.args()) ==
        Wide{0, 1, -1, -1, 0, 1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1});
  const Ids starts{2, 6};
  const Ids lengths{5, 5};
  TopKArgs args;
  args.starts = per_row(starts.data());
  args.lengths = per_row(lengths.data());
  CHECK(best_four(route, eight_scores(2), args) == Wide{0, 1, 2, 4, 0, 1, -1, -1});
}

ON_EVERY_ROUTE(shifts_indices, "topk shifts indices, and flags those that do not fit") {
  const Logits scores = eight_scores(4);
  const Wide offsets{100, -3, 0x7fffffff - 6, kMostInt64 - 3};
  const Ids lengths{3, 8, 8, 8};
  TopKArgs args;
  args.offsets = per_row(offsets.data());
  args.lengths = per_row(lengths.data());
  const Selected narrow = select(route, scores, topk_spec_of(scores, 4), args);
  CHECK(narrow.indices == Wide{100, 101, 102, -1, -1, 0, 3, 4, 0x7ffffffa, 0x7ffffffc, 0x7fffffff,
                               -1, -1, -1, -1, -1});
  constexpr std::uint32_t kBad = SAMPLING_RT_ROW_BAD_PARAMETER;
  CHECK(narrow.status == std::vector{0U, kBad, kBad, kBad});
  CHECK((runtime().stats().row_status & kBad) != 0);
  args.index_dtype = SAMPLING_RT_I64;
  const Wide wide = best_four(route, scores, args);
  CHECK(Wide(wide.begin() + 11, wide.end()) ==
        Wide{0x80000000, kMostInt64 - 2, kMostInt64, -1, -1});
}

ON_EVERY_ROUTE(maps_through_pages,
               "topk maps indices through a page table, and never reads past it") {
  const Logits scores = eight_scores(4);
  const Ids table{5, 2, 9, 77, 0, -1, 1};
  TopKArgs args;
  args.page_table = table.data();
  args.page_table_height = 2;
  args.page_table_width = 3;
  args.page_table_stride = 4;
  args.page_size = 3;
  args.rows_per_request = 2;
  CHECK(best_four(route, scores, args) ==
        Wide{16, 6, 27, 28, 16, 6, 27, 28, 1, -1, 3, 4, 1, -1, 3, 4});

  const Ids table_rows{0, 2, -1, 0};
  const Ids offsets{0, 0, 0, 2};
  args.rows_per_request = 1;
  args.page_table_rows = per_row(table_rows.data());
  args.offsets = per_row(offsets.data());
  const Selected mapped = select(route, scores, topk_spec_of(scores, 4), args);
  CHECK(mapped.indices == Wide{16, 6, 27, 28, -1, -1, -1, -1, -1, -1, -1, -1, 6, 8, 29, -1});
  constexpr std::uint32_t kBad = SAMPLING_RT_ROW_BAD_PARAMETER;
  CHECK(mapped.status == std::vector{0U, kBad, kBad, kBad});
}

ON_EVERY_ROUTE(reads_strided_scores, "topk reads a view at an odd stride as it reads a copy") {
  Random random(4);
  for (const Dtype dtype : kDtypes) {
    const Logits wide = scores_from(9, 20001, dtype, [&](auto, std::size_t i) {
      return i == 0 || i > 19000 ? kInf : random.bell();
    });
    TopKArgs args;
    args.scores = wide.data.data() + size_of(dtype);
    args.columns = 19000;
    args.row_stride = wide.vocab;
    CHECK_SELECTS(select(route, wide, topk_spec_of(wide, 512), args),
                  Ranked(wide, {Wide(9, 1), Wide(9, 19001)}).best(512));
  }
}

ON_EVERY_ROUTE(selects_without_determinism, "topk without determinism gives the k best values") {
  Random random(5);
  const Logits scores =
      scores_from(3, 70001, Dtype::f32, [&](auto, auto) { return random.below(9000); });
  sampling_rt::Spec spec = topk_spec_of(scores, 512, SAMPLING_RT_SORT_NONE);
  spec.deterministic = 0;
  const Wide indices = select(route, scores, spec).indices;
  const Wide right = Ranked(scores).best(512).indices;
  const std::vector<float> values = scores.values();
  for (std::int64_t row = 0; row < scores.rows; ++row) {
    const auto values_at = [&](const Wide& all) {
      std::multiset<float> picked;
      for (const std::int64_t index :
           std::set(all.begin() + row * 512, all.begin() + row * 512 + 512))
        picked.insert(values.at(static_cast<std::size_t>(row * scores.vocab + index)));
      return picked;
    };
    CHECK((values_at(indices) == values_at(right)));
  }
}

}  // namespace
}  // namespace srt::test
