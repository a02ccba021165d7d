// Seeded rows of logits and parameters, of the kinds that break samplers.
// Only the generator's raw bits are used, so they are the same with any standard library.
#pragma once

#include <limits>
#include <random>

#include "tests/support/sampler.hpp"

namespace srt::test {

constexpr float kInf = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t bits() { return engine_(); }
  std::size_t below(std::size_t end) { return bits() % end; }
  float uniform() { return static_cast<float>(bits() >> 40) * 0x1p-24F; }

  /// Bell-shaped, with deviation about 1.
  float bell();

  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

 private:
  std::mt19937_64 engine_;
};

constexpr std::size_t kRowKinds = 15;

/// Row r is of kind (first_kind + r) % kRowKinds: peaked, flat, equal, sorted either way, plateaus,
/// mostly masked, with NaN, with +inf, far from zero, huge, subnormal, of every magnitude, peaked
/// at the first indices, and within one part in a million.
Logits varied_rows(std::size_t rows, std::size_t vocab, Dtype dtype, Random& random,
                   std::size_t first_kind = 0);

Logits peaked_rows(std::size_t rows, std::size_t vocab, Dtype dtype, Random& random);

/// The large values come in a few or many runs of neighbours, over a flat or an all-equal rest.
Logits rows_with_runs(std::size_t rows, std::size_t vocab, Dtype dtype, Random& random);

/// Equal f32 rows whose first `count` logits are 0, 1, 2 and on. The rest are -inf.
Logits rising_rows(std::size_t rows, std::size_t vocab, std::size_t count);

/// Every stage on or off at random in each row, at usual and at extreme values.
struct VariedParameters {
  VariedParameters(std::size_t rows, std::size_t vocab, Random& random);

  /// Turns the other filters off, and gives each row a top-p at which version 2 draws by proposals.
  void leave_top_p_alone(Random& random);

  /// For the rows from `first` on.
  [[nodiscard]] SampleArgs args(std::size_t first = 0) const;

  std::vector<float> temperatures;
  std::vector<std::int32_t> top_ks;
  std::vector<float> top_ps;
  std::vector<float> min_ps;
  std::vector<std::uint64_t> seeds;
  std::vector<std::int64_t> positions;
};

}  // namespace srt::test
