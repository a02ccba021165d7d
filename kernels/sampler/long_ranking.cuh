// Ranks more tokens than a short list holds. For the whole cluster.
#pragma once

#include "sampler/list_ranking.cuh"
#include "sampler/row_ranking.cuh"

namespace srt::sampler {

/// Ranks the gathered head of a row, and then the row itself once a prefix runs past the head.
template <class By>
class LongRanking {
 public:
  /// What it remembers from one question to the next.
  struct Memory {
    typename ListRanking<By>::Memory list;
    typename RowRanking<By>::Memory row;
    u32 listed;
  };

  /// The head is the `size` tokens in `head`. With a size above kCandidates there is none.
  LongRanking(ListRanking<By> list, RowRanking<By> row, ValueRange head, u32 size)
      : list_(list), row_(row), listed_(size <= kCandidates ? size : 0) {
    list_.reset(size, head);
  }

  /// The size of the list if it has every token of the last answer, and otherwise 0.
  u32 listed() const { return listed_; }

  Memory memory() { return {list_.memory(), row_.memory(), listed_}; }

  void recall(const Memory& memory) {
    list_.memory() = memory.list;
    row_.memory() = memory.row;
    listed_ = memory.listed;
  }

  /// `next` is for RowRanking::find_bin.
  Prefix prefix(Limit limit, By by, u64 next) {
    Prefix answer{};
#pragma unroll 1
    do {
      answer = try_prefix(limit, by, next);
    } while (warp::uniform(answer.end == End::unknown));
    return answer;
  }

 private:
  /// If the prefix runs past the list, the next try is on the row.
  Prefix try_prefix(Limit limit, By by, u64 next) {
    Tally before{0, 0};
    if (listed_ == 0) {
      const FoundBin bin = row_.find_bin(limit, by, next);
      if (bin.count == 0) return bin.passed;
      before = {bin.passed.count, bin.passed.mass};
      list_.reset(row_.gathered(), bin.values, bin.count);
    }
    const Prefix rest = list_.prefix(remainder(limit, before), by);
    if (listed_ == 0 && row_.has_head()) {
      listed_ = row_.gathered();
      list_.reset(listed_, {list_.low(), row_.row_max()});
    }
    if (rest.end == End::unknown) {
      row_.expect_end(limit, by, rest, list_.low());
      listed_ = 0;
    }
    return after(before, rest);
  }

  ListRanking<By> list_;
  RowRanking<By> row_;
  u32 listed_;
};

}  // namespace srt::sampler
