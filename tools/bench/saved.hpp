// The cells' inputs as files, for a program that times something else on them.
#pragma once

#include <filesystem>
#include <set>

#include "common/json.hpp"
#include "tools/bench/cell.hpp"

namespace srt::bench {

/// A file holds bare elements, row after row. Call c of a cell reads the rows from c * batch on
/// (times the nodes, to verify), and row r of those is the file's row r modulo its count. Where an
/// input has "used_columns", a row uses only that many of its first columns.
class SavedInputs {
 public:
  /// With no folder, nothing is saved and every task is null.
  explicit SavedInputs(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // Each saves the inputs that are not saved yet, and returns the fields that say which files and
  // parameters the work uses.
  Json task(const Work& work, const WorkRows& rows);
  Json task(const SelectionWork& work, const tools::Logits& scores);

 private:
  Json save(const std::string& file, const tools::Logits& rows, std::string_view dtype);

  std::filesystem::path folder_;
  std::set<std::string> files_;
};

}  // namespace srt::bench
