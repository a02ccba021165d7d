// Tables whose rows differ in type are tuples.
#pragma once

#include <tuple>

namespace srt {

template <class Table, class Visit>
constexpr void for_each_row(const Table& table, Visit visit) {
  std::apply([&](const auto&... rows) { (visit(rows), ...); }, table);
}

}  // namespace srt
