// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3").
#pragma once

#include "core/scalar.hpp"

namespace srt {

/// Four 32-bit words as two halves, with the earlier word in the low bits of each.
struct Bits128 {
  u64 low;
  u64 high;
};

inline Bits128 philox(Bits128 counter, u64 key) {
  auto c0 = static_cast<u32>(counter.low);
  auto c1 = static_cast<u32>(counter.low >> 32);
  auto c2 = static_cast<u32>(counter.high);
  auto c3 = static_cast<u32>(counter.high >> 32);
  auto k0 = static_cast<u32>(key);
  auto k1 = static_cast<u32>(key >> 32);
  for (int round = 0; round < 10; ++round) {
    const u64 first = 0xD2511F53ULL * c0;
    const u64 second = 0xCD9E8D57ULL * c2;
    c0 = static_cast<u32>(second >> 32) ^ c1 ^ k0;
    c1 = static_cast<u32>(second);
    c2 = static_cast<u32>(first >> 32) ^ c3 ^ k1;
    c3 = static_cast<u32>(first);
    k0 += 0x9E3779B9U;
    k1 += 0xBB67AE85U;
  }
  return {static_cast<u64>(c1) << 32 | c0, static_cast<u64>(c3) << 32 | c2};
}

/// What random bits are for. Purposes never share bits, whatever the seed and position.
enum class Stream : u64 { draw = 0, accept = 1, redraw = 2, xtc = 3 };

/// The random bits of one draw, for each of its attempts.
struct RandomSource {
  u64 seed;
  u64 position;
  Stream stream;

  [[nodiscard]] Bits128 bits(u32 attempt = 0) const {
    return philox({position, u64{attempt} << 32 | static_cast<u64>(stream)}, seed);
  }
};

/// Uniform in [0, 1).
inline double coin_of(Bits128 random) { return static_cast<double>(random.low >> 11) * 0x1p-53; }

/// The seed of a row when the batch has one seed. The scrambler is SplitMix64's; it keeps 0 at 0.
inline u64 mix_seed(u64 seed, u64 row) {
  row = (row ^ (row >> 30)) * 0xBF58476D1CE4E5B9ULL;
  row = (row ^ (row >> 27)) * 0x94D049BB133111EBULL;
  return seed ^ row ^ (row >> 31);
}

}  // namespace srt
