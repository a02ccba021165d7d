// A call on sharded logits, with the ranks' steps run in turn and copies for the collectives.
#pragma once

#include "tests/support/scored.hpp"

namespace srt::test {

using Columns = std::vector<std::int64_t>;

/// Each rank has a copy of its columns of every row. Padding is NaN.
class ShardedLogits {
 public:
  ShardedLogits(const Logits& logits, Columns widths)
      : bytes_(size_of(logits.dtype)), widths_(std::move(widths)) {
    std::size_t start = 0;
    for (const std::int64_t width : widths_) {
      const std::size_t row_bytes = static_cast<std::size_t>(width) * bytes_;
      const std::size_t first = std::min(start, logits.row_bytes());
      auto& shard = shards_.emplace_back(row_bytes * static_cast<std::size_t>(logits.rows), -1);
      for (std::int64_t row = 0; row < logits.rows; ++row) {
        std::copy_n(logits.row(row) + first, std::min(row_bytes, logits.row_bytes() - first),
                    shard.data() + static_cast<std::size_t>(row) * row_bytes);
      }
      start += row_bytes;
    }
  }

  [[nodiscard]] sampling_rt::ShardArgs args(std::int64_t top_k_bound = 0) const {
    sampling_rt::ShardArgs args;
    args.ranks = static_cast<std::int32_t>(widths_.size());
    args.widths = widths_.data();
    args.top_k_bound = top_k_bound;
    return args;
  }

  /// Every rank begins, and the last finishes. Returns the route that they took.
  sampling_rt_route run(Route route, sampling_rt::Spec spec, SampleArgs rows,
                        sampling_rt::ShardArgs shards,
                        const sampling_rt::ScoreArgs* scoring = nullptr) const {
    spec.sharded = 1;
    const sampling_rt::Kernel kernel = route.kernel(spec);
    rows.blocks_per_row = route.blocks_per_row;
    const sampling_rt::ShardPlan common = kernel.plan_shards(rows, shards, scoring);
    const auto words = static_cast<std::size_t>(common.message_bytes) / 8;
    std::vector<std::uint64_t> messages(words * widths_.size(), ~0ULL);
    for (std::size_t rank = 0; rank < widths_.size(); ++rank) {
      shards.rank = static_cast<std::int32_t>(rank);
      const sampling_rt::ShardPlan plan = kernel.plan_shards(rows, shards, scoring);
      const std::vector<char> read =
          plan.route == SAMPLING_RT_ROUTE_ROWS ? all_to_all(plan) : shards_[rank];
      rows.logits = read.data();
      shards.message = messages.data() + rank * words;
      sampling_rt::ScoreArgs own = scoring != nullptr ? *scoring : sampling_rt::ScoreArgs{};
      if (own.gradient != nullptr) {
        own.gradient = static_cast<char*>(own.gradient) +
                       static_cast<std::size_t>(plan.first_row * spec.vocab) * bytes_;
      }
      kernel.begin_shards_host(rows, shards, scoring != nullptr ? &own : nullptr);
    }
    rows.logits = nullptr;
    shards.messages = messages.data();
    kernel.finish_shards_host(rows, shards, scoring);
    return common.route;
  }

 private:
  [[nodiscard]] std::vector<char> all_to_all(const sampling_rt::ShardPlan& plan) const {
    std::vector<char> received;
    for (std::size_t from = 0; from < widths_.size(); ++from) {
      const std::int64_t row_bytes = widths_[from] * static_cast<std::int64_t>(bytes_);
      const auto first = shards_[from].begin() + plan.first_row * row_bytes;
      received.insert(received.end(), first, first + plan.rows * row_bytes);
    }
    return received;
  }

  std::size_t bytes_;
  Columns widths_;
  std::vector<std::vector<char>> shards_;
};

/// Equal shards with padding, or else shards cut anywhere, of which some are tiny or empty.
inline Columns varied_widths(std::size_t vocab, std::size_t ranks, bool even, Random& random) {
  if (even) return Columns(ranks, static_cast<std::int64_t>(divide_up(vocab, 64 * ranks) * 64));
  std::vector<std::size_t> cuts{0, vocab + random.below(3)};
  while (cuts.size() <= ranks) {
    cuts.push_back(cuts.size() % 3 == 0 ? std::min(cuts.back() + random.below(4), vocab)
                                        : random.below(vocab));
  }
  std::ranges::sort(cuts);
  Columns widths;
  for (std::size_t rank = 0; rank < ranks; ++rank)
    widths.push_back(static_cast<std::int64_t>(cuts[rank + 1] - cuts[rank]));
  return widths;
}

}  // namespace srt::test
