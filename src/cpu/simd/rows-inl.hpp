// The passes that read and write rows. targets.cpp includes this once for each instruction set.

HWY_FLATTEN void widen(Dtype dtype, const void* elements, std::span<float> values) {
  const auto* halves = static_cast<const u16*>(elements);
  if (dtype == Dtype::f32) {
    std::copy_n(static_cast<const float*>(elements), values.size(), values.data());
  } else if (dtype == Dtype::f16) {
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = f16_to_f32(halves[i]);
  } else {
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = bf16_to_f32(halves[i]);
  }
}

HWY_FLATTEN void narrow(Dtype dtype, std::span<const float> values, void* elements) {
  auto* halves = static_cast<u16*>(elements);
  if (dtype == Dtype::f32) {
    std::copy_n(values.data(), values.size(), static_cast<float*>(elements));
  } else if (dtype == Dtype::f16) {
    for (std::size_t i = 0; i < values.size(); ++i) halves[i] = f32_to_f16(values[i]);
  } else {
    for (std::size_t i = 0; i < values.size(); ++i) halves[i] = f32_to_bf16(values[i]);
  }
}

HWY_FLATTEN void rank_probabilities(std::span<float> values) {
  for (float& value : values) value = value_of_probability(value);
}

HWY_FLATTEN void mask(std::span<const u32> words, float* values) {
  const hn::ScalableTag<float> d;
  const hn::RebindToUnsigned<decltype(d)> du;
  HWY_ALIGN u32 bits[32];
  for (u32 i = 0; i < 32; ++i) bits[i] = 1U << i;
  for (const u32 word : words) {
    for (std::size_t i = 0; i < 32; i += hn::Lanes(d)) {
      const auto allowed =
          hn::RebindMask(d, hn::TestBit(hn::Set(du, word), hn::Load(du, bits + i)));
      hn::StoreU(hn::IfThenElse(allowed, hn::LoadU(d, values + i), hn::Set(d, -infinity())), d,
                 values + i);
    }
    values += 32;
  }
}

HWY_FLATTEN bool drop_nans(std::span<float> values) {
  u32 nans = 0;
  for (float& value : values) {
    nans += std::isnan(value) ? 1 : 0;
    value = std::isnan(value) ? -infinity() : value;
  }
  return nans != 0;
}

/// A sum is NaN if any term is, which costs less to find out than a test of each.
HWY_FLATTEN TileScan scan(Tile tile, float* class_maxima) {
  const hn::ScalableTag<float> d;
  auto tile_max = hn::Set(d, -infinity());
  auto tile_sum = hn::Zero(d);
  for (std::size_t lane = 0; lane < kTileClasses; lane += hn::Lanes(d)) {
    auto max = hn::LoadU(d, &tile[lane]);
    auto sum = max;
    for (std::size_t at = kTileClasses; at < kTileTokens; at += kTileClasses) {
      const auto values = hn::LoadU(d, &tile[at + lane]);
      max = hn::Max(max, values);
      sum = hn::Add(sum, values);
    }
    hn::StoreU(max, d, class_maxima + lane);
    tile_max = hn::Max(tile_max, max);
    tile_sum = hn::Add(tile_sum, sum);
  }
  return {hn::GetLane(hn::MaxOfLanes(d, tile_max)), !hn::AllFalse(d, hn::IsNaN(tile_sum))};
}
