// The values of a row as they are ranked, and the maxima that let later passes skip most of them.
#pragma once

#include "core/bans.hpp"
#include "core/history.hpp"
#include "cpu/workspace.hpp"

namespace srt::cpu {

/// Consecutive elements of an array.
struct StoredRow {
  Dtype dtype;
  Values kind;
  const void* array;
  u64 offset;
  u32 size;

  [[nodiscard]] const void* element(u32 index) const {
    return static_cast<const char*>(array) + (offset + index) * size_of(dtype);
  }
};

/// A masked token and a NaN are -inf here. It is a view, of the workspace's memory or else of f32
/// logits that need no change.
class RowValues {
 public:
  /// Applies the mask, the edits and the bans.
  RowValues(Workspace& workspace, const StoredRow& stored,
            const Preparation& preparation = Preparation::none(), const Bans& bans = {},
            const History& history = {});

  /// A copy in which the tokens ahead of `first` are masked.
  [[nodiscard]] RowValues from(Workspace& workspace, Key first) const;

  [[nodiscard]] u32 size() const { return static_cast<u32>(values_.size()); }
  [[nodiscard]] float operator[](u32 token) const { return values_[token]; }
  [[nodiscard]] Input input() const { return input_; }
  [[nodiscard]] bool edited() const { return edited_; }

  /// Only kStatusNan and kStatusBadId.
  [[nodiscard]] u32 status() const { return status_; }

  [[nodiscard]] float max() const { return max_; }

  /// The first token that holds the maximum.
  [[nodiscard]] u32 first_token() const { return first_token_; }

  [[nodiscard]] u32 tiles() const { return static_cast<u32>(tile_maxima_.size()); }
  [[nodiscard]] float tile_max(u32 index) const { return tile_maxima_[index]; }
  [[nodiscard]] std::span<const float> class_maxima() const { return class_maxima_; }

  /// The last is padded with -inf.
  [[nodiscard]] Tile tile(u32 index) const {
    return Tile(index + 1 == tiles() ? last_tile_.data() : &values_[u64{index} * kTileTokens],
                kTileTokens);
  }

  /// How many of a tile's tokens are in the row.
  [[nodiscard]] u32 tile_size(u32 index) const {
    return lesser(size() - index * kTileTokens, kTileTokens);
  }

 private:
  /// Takes memory for the maxima, and returns some for the values.
  std::span<float> take_memory(Workspace& workspace, u32 size);

  /// Finds the maxima. Returns false if a NaN may have spoiled them.
  bool scan(const Passes& passes);

  std::span<const float> values_;
  std::span<float> last_tile_;
  std::span<float> tile_maxima_;
  std::span<float> class_maxima_;
  Input input_;
  bool edited_;
  u32 status_ = 0;
  float max_ = -infinity();
  u32 first_token_ = 0;
};

}  // namespace srt::cpu
