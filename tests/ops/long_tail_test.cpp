// Kept sets that end around the size of a kernel's list of candidates, against a sort.
#include <numeric>

#include "tests/support/agreement.hpp"
#include "tests/support/reported.hpp"

namespace srt::test {
namespace {

constexpr std::size_t kLongVocab = 24000;
constexpr Widths kListed{.kept = 256};

/// It takes each row's top-p as its typical-p. Its later questions look further than its first.
constexpr const char* kTypicalChain = "typical_p,temperature";

/// Probabilities fall as a power of the rank, and the likely tokens have the lower ids. Top-p is
/// set so that row r keeps about sizes[r] tokens. With a `ledge`, that many equal ones soon follow.
struct LongTails {
  LongTails(const std::vector<std::size_t>& sizes, std::uint64_t seed, std::size_t ledge = 0) {
    Random random(seed);
    std::vector<float> values;
    for (const std::size_t size : sizes) {
      const double power = random.one_of({1.0, 1.3, 2.0});
      std::vector<float> row(kLongVocab);
      double kept = 0;
      double all = 0;
      for (std::size_t rank = 0; rank < kLongVocab; ++rank) {
        const std::size_t step = size * 5 / 4;
        const std::size_t level = rank >= step && rank < step + ledge ? step : rank;
        row[rank] = static_cast<float>(9 - power * std::log(static_cast<double>(level) + 20));
        all += std::exp(row[rank]);
        if (rank < size) kept = all;
      }
      for (std::size_t i = kLongVocab / 2; i > 0; --i) std::swap(row[i], row[random.below(i)]);
      values.insert(values.end(), row.begin(), row.end());
      top_ps.push_back(static_cast<float>(kept / all));
    }
    logits = Logits::of(values, kLongVocab, Dtype::bf16);
  }

  [[nodiscard]] std::pair<Drawn, Reported> sampled(Route route, const char* chain) const {
    sampling_rt::Spec spec = spec_of(logits, chain);
    spec.kept = 1;
    SampleArgs args;
    (std::string_view(chain) == kTypicalChain ? args.typical_ps : args.top_ps) =
        sampling_rt::per_row(top_ps.data());
    args.temperature = std::string_view(chain) == "hf" ? 1 : 2;  // Then it comes after the cut.
    Reported reported(spec, kListed, top_ps.size(), args);
    return {sample(route, logits, spec, args), std::move(reported)};
  }

  Logits logits;
  std::vector<float> top_ps;
};

void check_routes(const std::vector<Route>& routes, const LongTails& rows, const char* chain) {
  const auto [drawn, reported] = rows.sampled(kCpu, chain);
  for (const Route route : routes) {
    CAPTURE(chain, route.blocks_per_row);
    const auto [own_drawn, own] = rows.sampled(route, chain);
    CHECK(own_drawn == drawn);
    CHECK(own.difference(reported).empty());
  }
}

const std::vector<std::size_t> kSizes{1500, 2900, 3300, 200, 900, 2000, 6000, 15000};

TEST_CASE("cpu: the kept ids of a long tail are the first of a stable sort") {
  const LongTails rows(kSizes, 1);
  const Reported reported = rows.sampled(kCpu, "hf").second;
  const std::vector<float> values = rows.logits.values();
  for (std::size_t row = 0; row < kSizes.size(); ++row) {
    Ids order(kLongVocab);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater{}, [&](int token) {
      return values[row * kLongVocab + static_cast<std::size_t>(token)];
    });
    const int count = reported.kept_counts[row];
    CHECK(std::abs(count / static_cast<double>(kSizes[row]) - 1) < 0.05);
    std::fill(order.begin() + count, order.end(), -1);
    order.resize(kListed.kept);
    const auto own = reported.kept_ids.begin() + static_cast<std::ptrdiff_t>(row) * kListed.kept;
    CHECK(Ids(own, own + kListed.kept) == order);
  }
}

TEST_CASE("emulated: kept sets that outgrow the list are the CPU's", "[emulated]") {
  check_routes(emulated_routes(), {{kSizes.begin(), kSizes.begin() + 3}, 1}, "llamacpp");
}

TEST_CASE("gpu: kept sets that outgrow the list are the CPU's", "[gpu]") {
  for (std::uint64_t seed = 1; seed <= 20; ++seed) {
    for (const char* chain : {"hf", "llamacpp"}) check_routes(gpu_routes(), {kSizes, seed}, chain);
  }
}

/// Around the ends of the short list and of the first long one.
const std::vector<std::size_t> kTypicalSizes{5, 1300, 1600, 1800, 40, 110, 400, 2000, 3300};

TEST_CASE("emulated: a stage that looks past its candidates gives the CPU's", "[emulated]") {
  for (const std::size_t ledge : {0U, 3000U})
    check_routes(emulated_routes(), {kTypicalSizes, 1, ledge}, kTypicalChain);
}

TEST_CASE("gpu: a stage that looks past its candidates gives the CPU's", "[gpu]") {
  for (std::uint64_t seed = 1; seed <= 20; ++seed)
    check_routes(gpu_routes(), {kTypicalSizes, seed, seed % 2 * 3000}, kTypicalChain);
}

TEST_CASE("gpu: a stage looks past its candidates, for the sanitizer", "[gpu][sanitize]") {
  const std::vector<Route> routes = gpu_routes();
  check_routes({routes[routes.size() / 3]}, {kTypicalSizes, 1}, kTypicalChain);
}

TEST_CASE("gpu: a few long tails, for the sanitizer", "[gpu][sanitize]") {
  const std::vector<Route> routes = gpu_routes();
  check_routes({routes[routes.size() / 3]}, {{kSizes.begin(), kSizes.begin() + 3}, 1}, "hf");
}

}  // namespace
}  // namespace srt::test
