// The passes about the order of tokens. targets.cpp includes this once for each instruction set.
//
// None uses hn::Compress. With Highway 1.0.3 and GCC, each call of it copies a table to the stack.

HWY_FLATTEN u32 count_from(std::span<const float> values, float threshold) {
  u32 count = 0;
  for (const float value : values) count += value >= threshold ? 1 : 0;
  return count;
}

HWY_FLATTEN u32 gather(Tile tile, u32 first, float threshold, Key* keys) {
  constexpr u32 kRun = 64;  // Tokens that one branch skips.
  const hn::ScalableTag<float> d;
  const auto least = hn::Set(d, threshold);
  u32 count = 0;
  for (u32 run = 0; run < kTileTokens; run += kRun) {
    const float* values = &tile[run];
    auto max = hn::LoadU(d, values);
    for (std::size_t i = hn::Lanes(d); i < kRun; i += hn::Lanes(d))
      max = hn::Max(max, hn::LoadU(d, values + i));
    if (hn::AllFalse(d, hn::Ge(max, least))) continue;
    u64 reaching = 0;
    for (std::size_t i = 0; i < kRun; i += hn::Lanes(d)) {
      std::array<u8, 8> bits{};
      hn::StoreMaskBits(d, hn::Ge(hn::LoadU(d, values + i), least), bits.data());
      reaching |= (u64{bits[0]} | u64{bits[1]} << 8) << i;  // No target has more than 16 lanes.
    }
    for (; reaching != 0; reaching &= reaching - 1)
      keys[count++] = key_of(values[lowest_bit(reaching)], first + run + lowest_bit(reaching));
  }
  return count;
}

HWY_FLATTEN void mark_kept(Tile tile, u32 first, Boundary last, u32* words) {
  for (u32 start = 0; start < kTileTokens; start += 32) {
    const float* values = &tile[start];
    u32 word = 0;
    for (u32 bit = 0; bit < 32; ++bit)
      word |= static_cast<u32>(last.keeps(values[bit], first + start + bit)) << bit;
    *words++ = word;
  }
}

constexpr std::size_t kFewKeys = 32;

/// A key's place is the number of larger ones, so no branch depends on the keys.
void sort_few(std::span<Key> keys) {
  // Keys have 54 bits, so they compare alike as signed numbers, which more processors can do.
  const hn::ScalableTag<std::int64_t> d;
  std::array<std::int64_t, kFewKeys> given{};
  std::copy(keys.begin(), keys.end(), given.begin());
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const auto key = hn::Set(d, given[i]);
    std::size_t place = 0;
    for (std::size_t at = 0; at < keys.size(); at += hn::Lanes(d))
      place += hn::CountTrue(d, hn::Gt(hn::LoadU(d, &given[at]), key));
    keys[place] = static_cast<Key>(given[i]);
  }
}

/// A key whose place is near `place`, judging by a sample. It is never the largest.
Key pivot_near(std::span<const Key> keys, std::size_t place) {
  std::array<Key, 16> sample;
  for (std::size_t i = 0; i < sample.size(); ++i) sample[i] = keys[i * keys.size() / sample.size()];
  sort_few(sample);
  return sample[std::clamp<std::size_t>(place * sample.size() / keys.size(), 2, 13)];
}

/// Puts the keys above the pivot first, and returns their number.
std::size_t partition(std::span<Key> keys, Key pivot, Key* spare) {
  std::size_t above = 0;
  for (std::size_t at = 0; at < keys.size(); ++at) {
    const Key key = keys[at];
    keys[above] = spare[at - above] = key;
    above += key > pivot ? 1 : 0;
  }
  std::copy_n(spare, keys.size() - above, &keys[above]);
  return above;
}

/// A quicksort that leaves alone the parts outside [first, end). After `splits` of them its samples
/// are misleading it, and the standard sort takes over.
void arrange_within(std::span<Key> keys, std::size_t first, std::size_t end, Key* spare,
                    int splits) {
  if (keys.size() <= kFewKeys) return sort_few(keys);
  if (splits == 0) return std::sort(keys.begin(), keys.end(), std::greater{});
  const std::size_t aim = std::clamp(keys.size() / 2, first, end);
  const std::size_t above = partition(keys, pivot_near(keys, aim), spare);
  if (first < above)
    arrange_within(keys.first(above), first, std::min(end, above), spare, splits - 1);
  if (end > above) {
    arrange_within(keys.subspan(above), std::max(first, above) - above, end - above, spare,
                   splits - 1);
  }
}

void arrange(std::span<Key> keys, Span places, Key* spare) {
  arrange_within(keys, places.start, places.start + places.length, spare,
                 2 * static_cast<int>(std::bit_width(keys.size())));
}
