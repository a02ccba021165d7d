// The lists that keep tokens from being drawn: allowed ones, banned ones and bad words.
#pragma once

#include "core/preparation.hpp"

namespace srt {

/// As a bound on positions, it never ends.
constexpr i64 kForever = 0x7fffffffffffffff;

struct BanParams {
  Table allowed;
  Table banned;
  Table word_tokens;
  Table word_offsets;
  IntegerParameter allowed_length;  ///< These three are arrays, or absent.
  IntegerParameter banned_length;
  IntegerParameter word_count;
  IntegerParameter banned_until;
};

/// Those of one row. A list whose length is invalid is left off.
struct Bans {
  IdList allowed;  ///< With no id but padding, it allows every token.
  IdList banned;
  IdList word_tokens;
  IdList word_offsets;
  u32 words;
  bool invalid;

  [[nodiscard]] bool any() const { return (allowed.size | banned.size | words) != 0; }

  /// The last token of a bad word, if the rest of it ends the output and the drafts that follow it;
  /// and otherwise padding. For a word that is invalid, an id that is too.
  [[nodiscard]] i32 ending_of(u32 word, IdList output, IdList drafts) const {
    const auto start = static_cast<u32>(word_offsets[word]);
    const auto end = static_cast<u32>(word_offsets[word + 1]);
    if (start > end || end > word_tokens.size) return IdList::kPadding - 1;
    IdList rest = IdList{word_tokens.ids, end, word_tokens.wide}.from(start);
    const i32 last = rest.pop();
    for (i32 wanted = rest.pop(); wanted != IdList::kPadding; wanted = rest.pop()) {
      const i32 drafted = drafts.pop();
      if ((drafted != IdList::kPadding ? drafted : output.pop()) != wanted) return IdList::kPadding;
    }
    return last;
  }
};

inline Bans bans_of(const BanParams& params, u32 row, u64 position) {
  BanParams own = params;
  read_row(row, own.allowed_length, own.banned_length, own.word_count, own.banned_until);
  bool valid = true;
  const auto counted = [&](const IntegerParameter& length, u32 most) {
    if (length.array == nullptr) return most;
    const bool fits = static_cast<u64>(length.scalar) <= most;
    valid = valid && fits;
    return fits ? static_cast<u32>(length.scalar) : 0;
  };
  Bans bans{params.allowed.ids(row),
            params.banned.ids(row),
            params.word_tokens.ids(row),
            params.word_offsets.ids(row),
            counted(own.word_count, greater(params.word_offsets.width, 1U) - 1),
            false};
  bans.allowed.size = counted(own.allowed_length, params.allowed.width);
  bans.banned.size = counted(own.banned_length, params.banned.width);
  const i64 until = own.banned_until.scalar;
  if (until != kForever && position >= static_cast<u64>(greater<i64>(until, 0)))
    bans.banned.size = 0;
  bans.invalid = !valid;
  return bans;
}

}  // namespace srt
