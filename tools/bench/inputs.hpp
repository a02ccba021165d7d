// The logits and scores that are timed.
#pragma once

#include "driver/resources.hpp"
#include "tools/bench/work.hpp"
#include "tools/common/logits.hpp"

namespace srt::bench {

/// Model-like rows, in f32: N(0, 2.5), with 1024 tokens raised to a power law. Seeded.
std::vector<float> model_like_rows(std::int64_t vocab);

/// Rows of another kind, as many as `model` has. Sorted ones are `model`'s, each way in turn.
std::vector<float> rows_of(Rows kind, const std::vector<float>& model, std::int64_t vocab,
                           std::int64_t batch);

/// Each recorded row, followed by as much as it takes of copies that are 6 lower.
std::vector<float> widened(const tools::Logits& recorded, std::int64_t vocab);

/// Rows of scores to select from, in f32. Seeded.
std::vector<float> score_rows(Scores kind, std::int64_t columns);

/// Rows of words of four bytes, whatever their dtype.
tools::Logits words_of(const std::vector<u32>& words, std::int64_t width);

inline std::int64_t parent_in_tree(std::int64_t node) { return node == 0 ? -1 : (node - 1) / 2; }

/// For each row of the target: the softmax of it plus noise, and a token drawn from that, or in a
/// tree, from its parent's. Seeded.
struct Drafts {
  static constexpr float kNoise = 0.7F;  ///< Its deviation, in logits.

  Drafts(const Work& work, const tools::Logits& target);

  tools::Logits probs;
  tools::Logits tokens;  ///< One int32 in each row.
};

/// How many calls, each on a buffer of its own, go in one graph.
std::int64_t calls_for(std::size_t bytes_per_call);

/// Rows on the device: those of `host`, repeated until there are `rows`.
class DeviceRows {
 public:
  DeviceRows(tools::Logits host, std::int64_t rows);

  /// Enough rows for a graph of calls at any of these batch sizes, if a row takes `bytes_each`.
  static std::int64_t enough_rows(const std::vector<std::int64_t>& batches, std::int64_t rows_each,
                                  std::size_t bytes_each);

  static DeviceRows for_batches(tools::Logits host, const std::vector<std::int64_t>& batches);

  [[nodiscard]] std::int64_t rows() const { return rows_; }

  [[nodiscard]] std::size_t bytes_of(std::int64_t batch) const {
    return static_cast<std::size_t>(batch) * host_.row_bytes();
  }

  [[nodiscard]] const tools::Logits& host() const { return host_; }
  [[nodiscard]] const char* on_host(std::int64_t row) const { return host_.row(row % host_.rows); }
  [[nodiscard]] const char* on_device(std::int64_t row) const {
    return memory_.get<char>() + static_cast<std::size_t>(row) * host_.row_bytes();
  }

 private:
  tools::Logits host_;
  std::int64_t rows_;
  driver::DeviceMemory memory_;
};

}  // namespace srt::bench
