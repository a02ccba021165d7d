// The arguments of one `topk` call, as the kernel and the CPU back end receive them.
#pragma once

#include "core/layout.hpp"
#include "core/parameter.hpp"

namespace srt {

/// The index in an output slot that holds nothing.
constexpr i64 kNoIndex = -1;

struct PageTable {
  const i32* pages;  ///< Null if there is no table.
  u64 row_stride;
  u32 rows;
  u32 page_size;
  u32 row_tokens;  ///< The pages in a row, times their size.
};

/// From an index in a row's window to the index that is written.
struct IndexMap {
  i64 offset;
  i64 largest;       ///< That the output's type holds.
  const i32* pages;  ///< The row's; null if there is no table.
  u32 page_size;
  u32 tokens;  ///< That the row's pages hold.

  /// kNoIndex if the index maps to nothing, or to a number that cannot be written.
  [[nodiscard]] i64 operator()(u32 index) const {
    auto mapped = static_cast<i64>(static_cast<u64>(offset) + index);  // Negative on overflow.
    if (pages != nullptr) {
      if (static_cast<u64>(mapped) >= tokens) return kNoIndex;
      const auto token = static_cast<u32>(mapped);
      mapped = i64{pages[token / page_size]} * page_size + token % page_size;
    }
    return mapped >= 0 && mapped <= largest ? mapped : kNoIndex;
  }
};

struct TopKParams {
  const void* scores;
  u64 row_stride;  ///< In elements.
  void* indices;
  void* values;      ///< May be null.
  u64 index_stride;  ///< From row to row, as is the next.
  u64 value_stride;
  u32* status;  ///< May be null.
  u32* marks;   ///< See report_status.
  u32 batch;
  u32 columns;
  u32 k;  ///< At most the spec's.
  u32 rows_per_request;
  u32 rows_per_limit;  ///< That many rows share a length. Otherwise 1.
  bool wide_indices;
  bool limit_is_length;
  IntegerParameter start;
  IntegerParameter limit;  ///< A length, or a row's end.
  IntegerParameter offset;
  IntegerParameter table_row;
  PageTable table;

  [[nodiscard]] u32 request_of(u32 row) const {
    return rows_per_request == 1 ? row : row / rows_per_request;
  }

  /// The columns that compete in a row.
  [[nodiscard]] Span window(u32 row) const {
    if (start.array == nullptr && limit.array == nullptr) return {0, columns};
    const u32 own = rows_per_limit == 1 ? row : row / rows_per_limit;
    const auto raw_start = start.fetch(row);
    const auto raw_limit = limit.fetch(own);
    const i64 first = clamped<i64>(start.decode(raw_start), 0, columns);
    const i64 unseen = limit_is_length ? (own + 1) * rows_per_limit - 1 - row : first;
    const i64 length = greater(limit.decode(raw_limit), unseen) - unseen;
    return {static_cast<u32>(first), static_cast<u32>(lesser(length, columns - first))};
  }

  [[nodiscard]] bool maps_indices() const {
    return offset.array != nullptr || table.pages != nullptr;
  }

  [[nodiscard]] IndexMap index_map(u32 row) const {
    const auto raw_offset = offset.fetch(row);
    const auto raw_row = table_row.fetch(row);
    const u64 own =
        table_row.array == nullptr ? request_of(row) : static_cast<u64>(table_row.decode(raw_row));
    const bool has_pages = own < table.rows;
    return {offset.decode(raw_offset), wide_indices ? static_cast<i64>(~0ULL >> 1) : kLargestInt32,
            table.pages + (has_pages ? own * table.row_stride : 0), table.page_size,
            has_pages ? table.row_tokens : 0};
  }
};

}  // namespace srt
