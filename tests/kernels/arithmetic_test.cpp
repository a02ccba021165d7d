// The arithmetic that the kernel and the CPU share.
#include <cmath>

#include "core/cut.hpp"
#include "core/philox.hpp"
#include "cpu/row.hpp"
#include "tests/support/rows.hpp"

namespace srt::test {
namespace {

TEST_CASE("Philox gives the known answers of the Random123 library") {
  const auto words = [](Bits128 counter, u64 key) {
    const Bits128 bits = philox(counter, key);
    return std::vector<u64>{bits.low & ~0U, bits.low >> 32, bits.high & ~0U, bits.high >> 32};
  };
  CHECK(words({0, 0}, 0) == std::vector<u64>{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
  CHECK(words({~0ULL, ~0ULL}, ~0ULL) ==
        std::vector<u64>{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd});
  CHECK(words({0x85a308d3243f6a88, 0x0370734413198a2e}, 0x299f31d0a4093822) ==
        std::vector<u64>{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});
}

TEST_CASE("mixing a seed scrambles the row as SplitMix64 does") {
  CHECK(mix_seed(77, 0) == 77);
  CHECK(mix_seed(0, 0x9e3779b97f4a7c15) == 0xe220a8397b1dcdaf);  // Its first output from state 0.
}

TEST_CASE("the portable exp2 and log are within two parts in ten million") {
  Random random(1);
  double exp_error = 0;
  double log_error = 0;
  for (int i = 0; i < 500000; ++i) {
    const float a = -32 * random.uniform();
    const float b = 2 * random.uniform();
    exp_error = std::max(exp_error,
                         std::abs(PortableExp2::of_product(a, b) / std::exp2(double{a} * b) - 1));
    const float x = i % 2 == 0 ? float_of(1 + static_cast<u32>(random.below(0x3f7fffff)))
                               : 0.5F + random.uniform() / 2;
    if (x < 1) log_error = std::max(log_error, std::abs(portable_log(x) / std::log(double{x}) - 1));
  }
  CHECK(exp_error < 2e-7);
  CHECK(log_error < 2e-7);
  CHECK(PortableExp2::of_product(0, 3) == 1);
  CHECK(portable_log(1) == 0);
}

TEST_CASE("keys order by value and then by index") {
  const std::vector<float> falling{kInf, 3e38F, 1, 1e-45F, 0, -1e-45F, -1, -3e38F, -kInf};
  for (std::size_t i = 0; i + 1 < falling.size(); ++i) {
    CHECK(key_of(falling[i], kLastIndex) > key_of(falling[i + 1], 0));
    CHECK(key_of(falling[i], 5) > key_of(falling[i], 6));
    CHECK(value_of(key_of(falling[i], 5)) == falling[i]);
    CHECK(index_of(key_of(falling[i], kLastIndex)) == kLastIndex);
  }
  CHECK(key_of(-0.0F, 3) == key_of(0.0F, 3));
}

TEST_CASE("a share of a mass is rounded up and is never nothing") {
  CHECK(fraction_of(8, 0.5F) == 4);
  CHECK(fraction_of(9, 0.5F) == 5);
  CHECK(fraction_of(1ULL << 62, 1e-40F) == 1);
  CHECK(fraction_of(1ULL << 62, 1 - 0x1p-24F) == (1ULL << 62) - (1ULL << 38));
}

TEST_CASE("every f16 converts to the value that its fields spell") {
  for (u32 bits = 0; bits < 0x10000; ++bits) {
    const int exponent = static_cast<int>(bits >> 10 & 31);
    const auto fraction = static_cast<float>(bits & 1023);
    const float size = exponent == 31  ? (fraction == 0 ? kInf : kNan)
                       : exponent == 0 ? std::ldexp(fraction, -24)
                                       : std::ldexp(1024 + fraction, exponent - 25);
    const float value = f16_to_f32(static_cast<u16>(bits));
    REQUIRE((std::isnan(size) ? std::isnan(value) : value == (bits >> 15 != 0 ? -size : size)));
  }
}

}  // namespace
}  // namespace srt::test
