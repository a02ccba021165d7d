// The loops over many tokens. They are compiled once for each instruction set, and give the same
// bits on all of them.
#pragma once

#include <span>
#include <string_view>

#include "core/gradient.hpp"
#include "core/measure.hpp"

namespace srt::cpu {

struct Input {
  bool probs;

  static Input of(Values values) { return {values == Values::probs}; }
};

using Weigher = BasicWeigher<PortableExp2, Input>;

/// What a Distribution is made of. A pass builds its own from these, so that the kind of input is a
/// constant in its loop.
struct Weighting {
  Weigher weigher;
  float temperature;
  Kept kept;

  [[nodiscard]] Distribution<Weigher> distribution() const { return {weigher, temperature, kept}; }
};

/// For the gradient and the extra stages, which only logits have.
struct OnlyLogits {
  static constexpr bool probs = false;
};

using LogitWeigher = BasicWeigher<PortableExp2, OnlyLogits>;

/// The values of kTileTokens consecutive tokens.
using Tile = std::span<const float, kTileTokens>;

/// Tokens of a tile whose indices are equal modulo this number form a class.
constexpr u32 kTileClasses = 64;

struct TileScan {
  float max;
  bool may_have_nan;  ///< If it has one, the maxima mean nothing.
};

/// Outputs have room for as many elements as the inputs, unless a pass says otherwise.
struct Passes {
  std::string_view name;

  // Reading and writing rows, in rows-inl.hpp.

  void (*widen)(Dtype dtype, const void* elements, std::span<float> values);
  void (*narrow)(Dtype dtype, std::span<const float> values, void* elements);
  void (*rank_probabilities)(std::span<float> values);
  /// Sets to -inf the values whose bit is clear. There are 32 for each word.
  void (*mask)(std::span<const u32> words, float* values);
  /// Sets every NaN to -inf, and returns whether there was one.
  bool (*drop_nans)(std::span<float> values);
  /// Writes the maximum of each class.
  TileScan (*scan)(Tile tile, float* class_maxima);

  // The order of tokens, in keys-inl.hpp. `first` is the index of a tile's first token.

  u32 (*count_from)(std::span<const float> values, float threshold);
  /// Lists the keys of the values from `threshold` up, by index, and returns their number.
  u32 (*gather)(Tile tile, u32 first, float threshold, Key* keys);
  /// Writes a bit for each token, which says whether it is kept.
  void (*mark_kept)(Tile tile, u32 first, Boundary last, u32* words);
  /// Moves to each of `places` the key that a sort would, larger first, with the larger keys before
  /// it and the smaller after it. Keys are distinct, and `spare` has room for them.
  void (*arrange)(std::span<Key> keys, Span places, Key* spare);

  // Weights, in weights-inl.hpp. For the first two, weigher.max is the tile's own, and is finite.

  /// The sum of the ratios, in the kernel's order of additions.
  float (*sum_ratios)(Tile tile, Weigher weigher);
  /// The tile's moment about its maximum, likewise.
  float (*sum_moments)(Tile tile, Weigher weigher);
  /// The depths of the tile's tokens below its maximum, likewise.
  TileMoments (*sum_depths)(Tile tile, float max);
  /// Of at most a tile of values.
  void (*running_weights)(std::span<const float> values, Weigher weigher, u64* running);
  u64 (*mass_of)(std::span<const Key> keys, Weigher weigher);
  u64 (*moment_of)(std::span<const Key> keys, Weigher weigher);
  /// Distribution::as.
  void (*filter)(Tile tile, u32 first, const Weighting& weighting, FilterOutput output,
                 float largest, float* out);
  /// Gradient::at.
  void (*gradient)(Tile tile, u32 first, const Gradient<LogitWeigher>& gradient, float* out);
  /// Writes the weight of each token in the positive part of scale * p - q, and returns their sum.
  u64 (*residual_weights)(Tile p, float scale, Tile q, u64* weights);
};

/// For each instruction set that this processor has, the fastest first. The last is "scalar".
std::span<const Passes* const> supported_passes();

}  // namespace srt::cpu
