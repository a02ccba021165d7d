// A chain: which sampling stages there are, and in what order.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "shared/request.hpp"

namespace srt {

enum class Stage { temperature, top_k, top_p, min_p };

std::string_view name_of(Stage stage);

/// Always canonical: of the orders that mean the same, a preset if there is one.
class Chain {
 public:
  /// A preset's name, or stage names separated by commas.
  explicit Chain(std::string_view text = "hf");

  [[nodiscard]] const std::vector<Stage>& stages() const { return stages_; }
  [[nodiscard]] bool has(Stage stage) const;
  [[nodiscard]] ChainOrder order() const;

  /// The preset's name if it is one, else the stages.
  [[nodiscard]] std::string name() const;

 private:
  std::vector<Stage> stages_;
};

}  // namespace srt
