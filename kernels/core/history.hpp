// What reads a request's history in order: the window on the penalties, DRY, and the ban on
// repeated n-grams.
#pragma once

#include "core/preparation.hpp"

namespace srt {

/// A repeat is followed back this far, and a longer one counts as this long.
constexpr u32 kLongestRepeat = 256;

constexpr Range kDryBases{1, kLargestFloat};
constexpr Range kAllowedLengths{1, kLongestRepeat};
constexpr Range kNgramSizes{0, kLongestRepeat};

struct HistoryParams {
  IntegerParameter penalty_last_n;
  RealParameter dry_multiplier;
  RealParameter dry_base;
  IntegerParameter dry_allowed_length;
  Table dry_breakers;
  IntegerParameter dry_breaker_length;  ///< An array, or absent.
  IntegerParameter no_repeat_ngram_size;
};

/// The last ids of a history, from the last one back.
struct Ending {
  i32 ids[kLongestRepeat];
  u32 size;
  u32 unbroken;  ///< How many of them come after the last breaker.
};

/// One row's. A place counts through the prompt, the output and the drafts, and padding has one
/// too. A zeroed one does nothing.
struct History {
  static constexpr u32 kParts = 3;

  IdList parts[kParts];
  IdList breakers;  ///< Empty without DRY.
  u32 window;       ///< How many of the last ids the penalties see, if `has_window`.
  float multiplier;
  float base;
  u32 allowed_length;
  u32 ngram_size;
  bool has_window;
  bool invalid;

  void set_drafts(IdList drafts) { parts[kParts - 1] = drafts; }

  [[nodiscard]] u32 size() const { return parts[0].size + parts[1].size + parts[2].size; }
  [[nodiscard]] bool finds_repeats() const { return multiplier > 0 || ngram_size != 0; }

  [[nodiscard]] i32 operator[](u32 place) const {
    const u32 prompt = parts[0].size;
    const u32 both = prompt + parts[1].size;
    const u32 part = place < prompt ? 0 : place < both ? 1 : 2;
    return parts[part][place - (place < prompt ? 0 : place < both ? prompt : both)];
  }

  /// Takes the places before `start` off the lists that the penalties read.
  void apply_window(u32 start, Preparation& preparation) const {
    for (u32 part = 0; part < kParts; ++part) {
      IdList& list = preparation.lists[static_cast<u32>(ListKind::prompt) + part];
      list = list.from(lesser(start, list.size));
      start -= lesser(start, parts[part].size);
    }
  }

  /// The id that came after `place`, or padding at the end.
  [[nodiscard]] i32 id_after(u32 place) const {
    i32 id = IdList::kPadding;
    SRT_ROLLED
    while (id == IdList::kPadding && ++place < size()) id = (*this)[place];
    return id;
  }

  /// How many ids, from `place` back and up to `most`, are those of the ending.
  [[nodiscard]] u32 repeat_at(u32 place, const Ending& ending, u32 most) const {
    u32 length = 0;
    SRT_ROLLED
    for (u32 end = place + 1; end != 0 && length < lesser(most, ending.size); --end) {
      const i32 id = (*this)[end - 1];
      if (id != ending.ids[length] && id != IdList::kPadding) break;
      length += id != IdList::kPadding ? 1 : 0;
    }
    return length;
  }

  /// No longer repeat than this costs more.
  [[nodiscard]] u32 longest_repeat(const Ending& ending) const {
    return greater(multiplier > 0 ? ending.unbroken : 0, greater(ngram_size, 1U) - 1);
  }

  /// No shorter one costs anything. It is above kLongestRepeat if none does.
  [[nodiscard]] u32 shortest_repeat(const Ending& ending) const {
    return lesser(multiplier > 0 && ending.unbroken >= allowed_length ? allowed_length : ~0U,
                  ngram_size - 1);
  }

  /// What comes off the logit of a token that would continue a repeat of this length. Infinity
  /// bans the token.
  [[nodiscard]] float cost_of(u32 length, const Ending& ending) const {
    if (length >= ngram_size - 1) return infinity();
    length = lesser(length, ending.unbroken);
    if (multiplier == 0 || length < allowed_length) return 0;
    double cost = multiplier;
    double power = base;
    SRT_ROLLED
    for (u32 bits = length - allowed_length; bits != 0; bits >>= 1, power *= power)
      cost = (bits & 1) != 0 ? cost * power : cost;
    return static_cast<float>(lesser(cost, double{kLargestFloat}));
  }
};

inline float less_cost(float x, float cost) { return cost == infinity() ? -cost : x - cost; }

inline History history_of(const HistoryParams& params, const PreparationParams& lists, u32 row) {
  HistoryParams own = params;
  read_row(row, own.penalty_last_n, own.dry_multiplier, own.dry_base, own.dry_allowed_length,
           own.dry_breaker_length, own.no_repeat_ngram_size);
  const Preparation whole = preparation_of(lists, row, 0, true);
  const i64 last_n = own.penalty_last_n.scalar;
  const i64 breakers = own.dry_breaker_length.array == nullptr ? params.dry_breakers.width
                                                               : own.dry_breaker_length.scalar;

  History history{};
  history.parts[0] = whole.list(ListKind::prompt);
  history.parts[1] = whole.list(ListKind::output);
  history.invalid = !kNotNegative.contains(own.dry_multiplier.scalar) ||
                    !kDryBases.contains(own.dry_base.scalar) ||
                    !kAllowedLengths.contains(static_cast<float>(own.dry_allowed_length.scalar)) ||
                    !kNgramSizes.contains(static_cast<float>(own.no_repeat_ngram_size.scalar)) ||
                    static_cast<u64>(breakers) > params.dry_breakers.width;
  history.has_window = last_n >= 0;
  history.window = static_cast<u32>(clamped<i64>(last_n, 0, ~0U));
  if (history.invalid) return history;
  history.multiplier = own.dry_multiplier.scalar;
  history.base = own.dry_base.scalar;
  history.allowed_length = static_cast<u32>(own.dry_allowed_length.scalar);
  history.ngram_size = static_cast<u32>(own.no_repeat_ngram_size.scalar);
  history.breakers = params.dry_breakers.ids(row);
  history.breakers.size = history.multiplier > 0 ? static_cast<u32>(breakers) : 0;
  return history;
}

}  // namespace srt
