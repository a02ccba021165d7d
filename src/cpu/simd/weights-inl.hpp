// The passes that weigh tokens. targets.cpp includes this once for each instruction set.
//
// Their arithmetic is that of kernels/core, in loops that the compiler vectorizes. So it is written
// once, and a multiply-add stays fused where the processor has no instruction for one.

/// Calls `loop` with a copy of the weigher whose branches are settled at compile time.
template <class Loop>
HWY_INLINE auto specialized(Weigher weigher, Loop loop) {
  if (!weigher.input.probs) return loop(Weigher{weigher.inv_temp, weigher.max, {false}});
  if (weigher.inv_temp == InverseTemperature::of(1))
    return loop(Weigher{InverseTemperature::of(1), weigher.max, {true}});
  return loop(Weigher{weigher.inv_temp, weigher.max, {true}});
}

/// Replaces the first terms by the sums of neighbours, until kLeft of them remain.
template <std::size_t kTerms, std::size_t kLeft>
HWY_INLINE void add_neighbours(float* terms) {
  if constexpr (kTerms > kLeft) {
    const hn::CappedTag<float, kTerms / 2> d;
    for (std::size_t i = 0; i < kTerms / 2; i += hn::Lanes(d)) {
      hn::Vec<decltype(d)> even;
      hn::Vec<decltype(d)> odd;
      hn::LoadInterleaved2(d, terms + 2 * i, even, odd);
      hn::StoreU(hn::Add(even, odd), d, terms + i);
    }
    add_neighbours<kTerms / 2, kLeft>(terms);
  }
}

constexpr std::size_t kOctets = kTileTokens / 8;

/// Adds a term for each octet as a warp does: each lane its four octets, and then the lanes.
HWY_INLINE float add_octets(float* terms) {
  for (std::size_t i = 0; i < 32; ++i)
    terms[i] = (terms[i] + terms[i + 32]) + (terms[i + 64] + terms[i + 96]);
  add_neighbours<32, 1>(terms);
  return terms[0];
}

HWY_FLATTEN float sum_ratios(Tile tile, Weigher any) {
  HWY_ALIGN float terms[kTileTokens];
  specialized(any, [&](Weigher weigher) HWY_ATTR {
    for (std::size_t i = 0; i < kTileTokens; ++i) terms[i] = weigher.ratio(tile[i]);
  });
  add_neighbours<kTileTokens, kOctets>(terms);
  return add_octets(terms);
}

/// A lane adds up an octet from first to last, so the octets are first laid side by side.
HWY_INLINE void transpose(Tile tile, float (&columns)[8][kOctets]) {
  for (std::size_t octet = 0; octet < kOctets; ++octet) {
    for (std::size_t i = 0; i < 8; ++i) columns[i][octet] = tile[8 * octet + i];
  }
}

HWY_FLATTEN TileMoments sum_depths(Tile tile, float max) {
  HWY_ALIGN float columns[8][kOctets];
  transpose(tile, columns);
  HWY_ALIGN float depths[kOctets] = {};
  HWY_ALIGN float squares[kOctets] = {};
  u32 count = 0;
  for (const auto& column : columns) {
    for (std::size_t i = 0; i < kOctets; ++i) {
      const bool counts = column[i] >= -kLargestFloat;
      const float depth = max - (counts ? column[i] : max);
      depths[i] += depth;
      squares[i] = fused(depth, depth, squares[i]);
      count += counts ? 1 : 0;
    }
  }
  return {add_octets(depths), add_octets(squares), count};
}

HWY_FLATTEN float sum_moments(Tile tile, Weigher any) {
  HWY_ALIGN float columns[8][kOctets];
  transpose(tile, columns);
  HWY_ALIGN float terms[kOctets] = {};
  specialized(any, [&](Weigher weigher) HWY_ATTR {
    for (const auto& column : columns) {
      for (std::size_t i = 0; i < kOctets; ++i)
        terms[i] = fused(weigher.ratio(column[i]), weigher.drop(column[i]), terms[i]);
    }
  });
  return any.in_bits(add_octets(terms));
}

/// Weigher::weight of up to a tile of items, before it is truncated. Few processors convert vectors
/// to 64-bit integers, so that step has a loop of its own.
template <class Item, class ValueOf>
HWY_INLINE void weigh(std::span<const Item> items, ValueOf value_of_item, Weigher any,
                      float* weights) {
  specialized(any, [&](Weigher weigher) HWY_ATTR {
    for (std::size_t i = 0; i < items.size(); ++i) {
      const float x = value_of_item(items[i]);
      const float ratio = weigher.ratio(x);
      weights[i] = (x == weigher.max ? 1 : ratio) * kFullWeight;
    }
  });
}

HWY_FLATTEN void running_weights(std::span<const float> values, Weigher weigher, u64* running) {
  HWY_ALIGN float weights[kTileTokens];
  weigh(values, std::identity{}, weigher, weights);
  u64 mass = 0;
  for (std::size_t i = 0; i < values.size(); ++i) running[i] = mass += static_cast<i64>(weights[i]);
}

HWY_FLATTEN u64 mass_of(std::span<const Key> keys, Weigher weigher) {
  HWY_ALIGN float weights[kTileTokens];
  u64 mass = 0;
  for (std::size_t at = 0; at < keys.size(); at += kTileTokens) {
    const auto some = keys.subspan(at, std::min<std::size_t>(keys.size() - at, kTileTokens));
    weigh(some, value_of, weigher, weights);
    for (std::size_t i = 0; i < some.size(); ++i) mass += static_cast<i64>(weights[i]);
  }
  return mass;
}

HWY_FLATTEN u64 moment_of(std::span<const Key> keys, Weigher any) {
  return specialized(any, [&](Weigher weigher) HWY_ATTR {
    u64 moment = 0;
    for (const Key key : keys) moment += weigher.moment(value_of(key));
    return moment;
  });
}

template <FilterOutput kOutput>
HWY_INLINE void filter_to(Tile tile, u32 first, const Weighting& weighting, float largest,
                          float* HWY_RESTRICT out) {
  specialized(weighting.weigher, [&](Weigher weigher) HWY_ATTR {
    const Distribution<Weigher> distribution(weigher, weighting.temperature, weighting.kept);
    const float* values = tile.data();
    for (u32 i = 0; i < kTileTokens; ++i)
      out[i] = distribution.as(kOutput, values[i], first + i, largest);
  });
}

HWY_FLATTEN void filter(Tile tile, u32 first, const Weighting& weighting, FilterOutput output,
                        float largest, float* out) {
  if (output == FilterOutput::probs) {
    filter_to<FilterOutput::probs>(tile, first, weighting, largest, out);
  } else if (output == FilterOutput::logits) {
    filter_to<FilterOutput::logits>(tile, first, weighting, largest, out);
  } else {
    filter_to<FilterOutput::logprobs>(tile, first, weighting, largest, out);
  }
}

HWY_FLATTEN void gradient(Tile tile, u32 first, const Gradient<LogitWeigher>& given,
                          float* HWY_RESTRICT out) {
  const Gradient<LogitWeigher> own = given;  // No store can change a copy.
  for (u32 i = 0; i < kTileTokens; ++i) out[i] = own.at(tile[i], first + i);
}

HWY_FLATTEN u64 residual_weights(Tile p, float scale, Tile q, u64* HWY_RESTRICT weights) {
  u64 mass = 0;
  for (std::size_t i = 0; i < kTileTokens; ++i) {
    const float own = scale * p[i];
    const u64 weight = residual_weight(own, q[i]);
    mass += weights[i] = own > 0 ? weight : 0;
  }
  return mass;
}
