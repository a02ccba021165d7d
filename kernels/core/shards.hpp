// Rows whose columns are divided among the ranks of a group, and the messages that ranks exchange.
//
// A call has two passes, and between them every rank gathers every rank's message. On the route by
// rows the first pass has whole rows, in segments, and its message is their results. On the route
// by candidates it has this rank's columns, and its message is the best keys among them.
#pragma once

#include "core/layout.hpp"
#include "core/request.hpp"

namespace srt {

constexpr u32 kMaxRanks = 32;

/// The largest top-k on the route by candidates.
constexpr u32 kMaxTopKBound = 1024;

enum class ShardPass : u32 {
  own_rows,  ///< The call itself, on this rank's share of the rows.
  spread,    ///< Copies the results of every rank to the outputs.
  nominate,  ///< Lists the first tokens of this rank's columns.
  settle,    ///< Draws among the nominees of every rank.
};

/// The tokens of a row from `start` up to `end`, which lie side by side.
struct alignas(16) Segment {
  const char* base;  ///< Where token 0 would lie. It is null if another rank has these tokens.
  u32 start;
  u32 end;
};

/// The part of a message that holds one output, for each of a rank's rows.
struct Section {
  void* output;
  u64 output_stride;  ///< In words, as is the next.
  u32 row_words;
  u64 offset;  ///< In bytes.
};

/// One row of a message of nominees is a status, a seed, and keys in order that end in zeros.
constexpr u32 kNomineeStatus = 0;
constexpr u32 kNomineeSeed = 1;
constexpr u32 kNomineeKeys = 2;

struct ShardParams {
  static constexpr u32 kMaxSections = 9;

  ShardPass pass;
  u32 ranks;
  u32 rank;
  u32 top_k_bound;
  u32 share;                  ///< Of the rows, for each rank until none are left.
  Span rows;                  ///< Those of the batch that this pass works on.
  u32 starts[kMaxRanks + 1];  ///< Each rank's first column, and then the end of the last's.
  void* message;
  const void* messages;
  u64 message_bytes;
  u32 sections;  ///< They follow the rows' statuses.
  Section section[kMaxSections];

  [[nodiscard]] u32 width(u32 of_rank) const { return starts[of_rank + 1] - starts[of_rank]; }

  /// The tokens that this pass can read.
  [[nodiscard]] Span present() const {
    return pass == ShardPass::nominate ? Span{starts[rank], width(rank)} : Span{0, starts[ranks]};
  }

  /// The columns that a rank has of a row of the batch.
  [[nodiscard]] Segment segment(const DistributionParams& params, u32 row, u32 of_rank,
                                u32 element_bytes) const {
    const u32 start = starts[of_rank];
    const bool nominates = pass == ShardPass::nominate;
    const u64 offset = nominates
                           ? params.source(row).index * params.row_stride
                           : u64{rows.length} * start + u64{row - rows.start} * width(of_rank);
    const u64 base = reinterpret_cast<u64>(params.logits) + (offset - start) * element_bytes;
    return {nominates && of_rank != rank ? nullptr : reinterpret_cast<const char*>(base), start,
            starts[of_rank + 1]};
  }

  /// What a rank asks of its own columns, so that it keeps every token that the whole row might.
  [[nodiscard]] Request nomination(Request request) const {
    if (request.greedy) return request;
    if (request.top_k > top_k_bound) return greedy_request(true);
    request.exact_top_k = true;
    request.has_min_p = request.needs_row_mass = false;
    request.top_p = 1;
    request.top_p_inv_temp = request.draw_inv_temp;
    return request;
  }

  [[nodiscard]] u64* own_nominees(u32 row) const {
    return static_cast<u64*>(message) + u64{row} * (kNomineeKeys + top_k_bound);
  }

  [[nodiscard]] const u64* nominees(u32 of_rank, u32 row) const {
    return reinterpret_cast<const u64*>(message_of(of_rank)) +
           u64{row} * (kNomineeKeys + top_k_bound);
  }

  /// Copies a row's results from its rank's message. `count` threads share the work, and this is
  /// `own`. Each section starts at another warp, so that short ones are copied side by side.
  void spread(const DistributionParams& params, u32 row, u32 own = 0, u32 count = 1) const {
    const char* from = message_of(row / share);
    const u64 place = row % share;
    if (own == count - 1) params.report(row, reinterpret_cast<const u32*>(from)[place]);
    SRT_ROLLED
    for (u32 i = 0; i < sections; ++i) {
      const Section& part = section[i];
      const u32* words = reinterpret_cast<const u32*>(from + part.offset) + place * part.row_words;
      u32* output = static_cast<u32*>(part.output) + row * part.output_stride;
      for (u32 word = (own - 32 * i) % count; word < part.row_words; word += count)
        output[word] = words[word];
    }
  }

 private:
  [[nodiscard]] const char* message_of(u32 of_rank) const {
    return static_cast<const char*>(messages) + of_rank * message_bytes;
  }
};

template <class Params>
struct Sharded : Params {
  ShardParams shards;
};

/// A bit for each of the 32 tokens from `first` on that lies in the span.
inline u32 bits_within(Span span, u32 first) {
  const auto before = [&](u32 token) {
    return static_cast<u32>((1ULL << clamped(static_cast<i32>(token - first), 0, 32)) - 1);
  };
  return before(span.start + span.length) & ~before(span.start);
}

}  // namespace srt
