// Which cells to time, and the operations' ways of timing them.
#pragma once

#include <algorithm>

#include "tools/bench/report.hpp"

namespace srt::bench {

/// An empty list stands for the operation's own.
struct Grid {
  std::vector<std::string> ops{"sample", "filter", "score", "verify", "topk"};
  std::vector<std::string> work;
  std::vector<std::string> dtypes;
  std::vector<std::int64_t> vocabs;
  std::vector<std::int64_t> batches;
  std::vector<std::int64_t> ks;      ///< For selection.
  std::string logits;                ///< A recording, for sampling.
  std::optional<float> temperature;  ///< For the recording, in place of the work's own.
  std::string inputs_folder;         ///< Where to save the inputs, if anywhere.
  bool serving = false;              ///< The work on recorded rows, in place of the rest.
  bool stages = false;               ///< Likewise the work that has extra stages.
  std::int64_t search = 0;           ///< How many random requests, in place of any other work.
  std::uint64_t search_seed = 0;
  std::optional<std::int32_t> draw_version;  ///< In place of the work's own.
  Launch launch;
  bool kernels_only = false;

  template <class AnyWork>
  [[nodiscard]] std::vector<AnyWork> chosen(std::vector<AnyWork> all) const {
    if (!work.empty())
      std::erase_if(all, [&](const auto& one) { return std::ranges::count(work, one.name) == 0; });
    return all;
  }

  [[nodiscard]] bool has(Op op) const { return std::ranges::count(ops, name_of(op)) != 0; }

  [[nodiscard]] std::vector<Work> chosen_sampling() const {
    std::vector<Work> all = chosen(all_work());
    std::erase_if(all, [&](const Work& one) {
      const bool by_flag = one.add_stages != nullptr ? stages
                           : one.recorded            ? serving
                                                     : !serving && !stages;
      return !has(one.op) || (work.empty() && !by_flag);
    });
    for (Work& one : all) one.draw_version = draw_version.value_or(one.draw_version);
    if (temperature) {
      for (Work& one : all) one = at_temperature(one, *temperature);
    }
    return all;
  }

  [[nodiscard]] std::vector<SelectionWork> chosen_selection() const {
    std::vector<SelectionWork> all = chosen(all_selection_work());
    for (SelectionWork& one : all) {
      if (!dtypes.empty()) one.dtypes = dtypes;
      if (!vocabs.empty()) one.columns = vocabs;
      if (!batches.empty()) one.batches = batches;
      if (!ks.empty()) one.ks = ks;
    }
    return all;
  }
};

std::vector<Result> time_sampling(Grid grid, const driver::Device& device, const Timer& timer);
std::vector<Result> time_selection(const Grid& grid, const Timer& timer);

}  // namespace srt::bench
