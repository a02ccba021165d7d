// Ranks more tokens than a short list holds. For the whole cluster.
#pragma once

#include "sample/bound.cuh"
#include "sample/row_ranking.cuh"

namespace srt {

/// Ranks the gathered head of a row, and then the row itself once a prefix runs past the head.
class LongRanking {
 public:
  /// With a size above kCandidates there is no head.
  LongRanking(Row row, float top, Bound bound, u32 size)
      : list_(size, {bound.hoped, top}, top),
        row_(row, top, bound.expected),
        top_(top),
        listed_(size <= kCandidates ? size : 0) {}

  /// The size of the head while it has answered every question, and then 0.
  u32 listed() const { return listed_; }

  /// `next` is for RowRanking::narrow.
  Prefix prefix(Limit limit, Rate rate, u64 next) {
#pragma unroll 1
    for (;; listed_ = 0) {
      Tally before{0, 0};
      if (listed_ == 0) {
        const Lead lead = row_.narrow(limit, rate, next);
        if (lead.count == 0) return lead.passed;
        before = {lead.passed.count, lead.passed.mass};
        list_ = ListRanking(row_.candidates(), lead.values, top_, lead.count);
      }
      const Prefix rest = list_.prefix(remainder(limit, before), rate);
      if (rest.end != End::unknown) return after(before, rest);
    }
  }

 private:
  ListRanking list_;
  RowRanking row_;
  float top_;
  u32 listed_;
};

}  // namespace srt
