// Tables whose rows differ in type are tuples.
#pragma once

#include <tuple>

namespace srt {

template <class Table, class Visit>
constexpr void for_each_row(const Table& table, Visit visit) {
  std::apply([&](const auto&... rows) { (visit(rows), ...); }, table);
}

/// The table that has make(row) for each row of an array.
template <class Array, class Make>
constexpr auto rows_from(const Array& array, Make make) {
  return std::apply([&](const auto&... rows) { return std::tuple{make(rows)...}; }, array);
}

}  // namespace srt
